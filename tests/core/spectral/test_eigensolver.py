import numpy as np
import pytest

from loomsc_core.spectral.eigensolver import find_leading_eigenpairs
from tests.core.reference import make_orthonormal, to_numpy

_SPECTRA = {
    "repeated 1 above a flat spectrum": np.r_[np.ones(29), np.linspace(0.02, 0, 570)],
    "repeated 1, then a wide gap": np.r_[np.ones(5), np.geomspace(0.1, 1e-4, 594)],
    "all far below the known mode": np.geomspace(0.05, 1e-5, 599),
    "one mode far above the rest": np.r_[0.99, np.geomspace(0.03, 1e-4, 598)],
    "clustered below 1": 1 - 2 * np.linspace(0.001, 1, 599) ** 1.5,
}


@pytest.mark.parametrize("name", _SPECTRA)
def test_eigensolver_finds_every_mode_of_hard_spectrum(context, rng, name):
    values, axes = np.r_[1, _SPECTRA[name]], make_orthonormal(rng, 600, 600)
    matrix = context.to_tensor((axes * values @ axes.T).astype("f"))
    first, floor = context.to_tensor(axes[:, 0].astype("f")), -1 if values[-1] < 0 else 0
    eigenpairs = find_leading_eigenpairs(
        matrix.matmul, first, 30, context, floor=floor, tolerance=1e-4
    )
    vectors = to_numpy(eigenpairs.vectors)
    assert np.allclose(to_numpy(eigenpairs.values), values[:30], atol=1e-4)
    assert np.allclose(vectors.T @ vectors, np.eye(30), atol=1e-4)
    assert np.linalg.norm(to_numpy(matrix) @ vectors - vectors * values[:30], axis=0).max() < 2e-4
