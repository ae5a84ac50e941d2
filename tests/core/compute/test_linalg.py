import numpy as np
import pytest

from loomsc_core.compute import linalg
from loomsc_core.compute.linalg import (
    compute_cross_products,
    compute_inner_products,
    compute_qr_basis,
)
from tests.core.reference import make_orthonormal, to_numpy


@pytest.mark.parametrize("has_avx512", [True, False])
def test_large_products_equal_numpy(context, has_avx512, monkeypatch):
    monkeypatch.setattr(linalg, "_HAS_AVX512", has_avx512)
    left, right = context.draw_normal("left", 3000, 90), context.draw_normal("right", 3000, 70)
    assert np.allclose(
        to_numpy(compute_cross_products(left, right)), to_numpy(left).T @ to_numpy(right), atol=1e-3
    )
    assert np.allclose(
        to_numpy(compute_inner_products(left, left[:80])),
        to_numpy(left) @ to_numpy(left[:80]).T,
        atol=1e-3,
    )


@pytest.mark.parametrize("min_singular_value", [1, 1e-2, 1e-4, 0])
def test_qr_basis_spans_ill_conditioned_columns(context, rng, min_singular_value):
    left, right = (make_orthonormal(rng, n, 100) for n in (2000, 100))
    n_columns = (left * np.linspace(1, min_singular_value, 100) ** 2 @ right).astype("f")
    basis = to_numpy(compute_qr_basis(context.to_tensor(n_columns)))
    assert np.allclose(basis.T @ basis, np.eye(100), atol=1e-5)
    assert np.allclose(basis @ (basis.T @ n_columns), n_columns, atol=1e-5)
