import numpy as np
import pytest
import torch

from loomsc_core.compute.decomposition import orthonormalize
from loomsc_core.compute.linalg import normalize_rows
from loomsc_core.factorization.views import ViewFactory
from loomsc_core.spectral import quadratic
from loomsc_core.spectral.quadratic import QuadraticOperator, sum_outer_products
from loomsc_core.spectral.warm_start import compute_warm_start
from tests.core import reference
from tests.core.reference import make_orthonormal, svec, to_numpy

SOLVERS = ["direct", "implicit", "tiled"]


def compute_exact_factor(samples, context):
    features = ViewFactory(context.to_tensor(samples), context)
    return orthonormalize(features.build_projector(features.linear_spectrum.rank).rows)[0]


def test_independent_subspaces_give_connected_blocks_of_proposition_4(context, rng):
    samples, classes = reference.make_subspace_samples(120, seed=int(rng.integers(99)))
    affinity = reference.compute_quadratic_affinity(
        to_numpy(compute_exact_factor(samples, context))
    )
    assert affinity[classes[:, None] != classes].max() < 1e-9
    for label in range(4):
        assert (
            reference.compute_normalized_spectrum(
                affinity[np.ix_(classes == label, classes == label)]
            )[1]
            < 0.9
        )


def test_operator_satisfies_eqs_26_27_and_33(context, rng):
    p = make_orthonormal(rng, 50, 6)
    affinity = QuadraticOperator(context.to_tensor(p))
    features = np.stack([svec(np.outer(row, row)) for row in p.astype(float)])
    dense = to_numpy(affinity.sum_blocks(torch.arange(50, device=context.device), 50))
    assert np.allclose(dense, features @ features.T, atol=1e-6)
    assert np.allclose(to_numpy(affinity.degrees), dense.sum(1), atol=1e-5)
    form = rng.standard_normal((6, 6)).astype("f")
    form += form.T
    image = affinity.apply_adjoint(
        affinity.apply_operator(context.to_tensor(form[None]), context), context
    )[0]
    scaled = features / np.sqrt(dense.sum(1))[:, None]
    assert np.allclose(svec(to_numpy(image)), scaled.T @ scaled @ svec(form), atol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_modes_satisfy_proposition_5_and_eqs_30_and_53(context, rng, solver):
    n, m = rng.integers(30, 400), rng.integers(5, 26)
    p = make_orthonormal(rng, n, m)
    modes = QuadraticOperator(context.to_tensor(p)).compute_modes(5, solver, context)
    values, vectors, forms = (
        to_numpy(modes.eigenpairs.values),
        to_numpy(modes.eigenpairs.vectors),
        to_numpy(modes.forms),
    )
    dense = reference.compute_quadratic_affinity(p)
    assert np.allclose(values, reference.compute_normalized_spectrum(dense)[:5], atol=1e-4)
    assert (
        np.linalg.norm(
            reference.normalize_affinity(dense) @ vectors - vectors * values, axis=0
        ).max()
        < 1e-3
    )
    assert np.allclose(vectors.T @ vectors, np.eye(5), atol=1e-3)
    assert np.allclose(np.einsum("aij,bij->ab", forms, forms), np.eye(5), atol=1e-3)
    assert np.allclose(forms[0], np.eye(m) / np.sqrt(m), atol=1e-5)
    assert np.allclose(vectors[:, 0], np.sqrt(dense.sum(1) / m), atol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_repeated_unit_eigenvalue_identifies_components_of_proposition_6(context, solver):
    samples, classes = reference.make_subspace_samples(400, 10)
    eigenpairs = (
        QuadraticOperator(compute_exact_factor(samples, context))
        .compute_modes(11, solver, context)
        .eigenpairs
    )
    assert np.allclose(to_numpy(eigenpairs.values[:10]), 1, atol=1e-4)
    assert eigenpairs.values[10] < 0.8
    points = to_numpy(normalize_rows(eigenpairs.vectors[:, :10]))
    assert np.allclose(points @ points.T, classes[:, None] == classes, atol=5e-3)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("n_clusters", [1, 4])
def test_zero_rows_get_zero_eigenvector_entries(context, solver, n_clusters):
    p = np.insert(make_orthonormal(np.random.default_rng(0), 300, 22), [0, 17], 0, axis=0)
    eigenpairs = (
        QuadraticOperator(context.to_tensor(p))
        .compute_modes(n_clusters, solver, context)
        .eigenpairs
    )
    assert np.allclose(
        to_numpy(eigenpairs.values),
        reference.compute_normalized_spectrum(reference.compute_quadratic_affinity(p))[:n_clusters],
        atol=1e-4,
    )
    assert np.abs(to_numpy(eigenpairs.vectors[[0, 18]])).max() < 1e-4


def test_warm_start_and_uncached_tiles_give_dense_eigenvalues(context, monkeypatch):
    factor = compute_exact_factor(reference.make_subspace_samples(2500, noise=0.3)[0], context)[
        :, :20
    ].contiguous()
    expected = reference.compute_normalized_spectrum(
        reference.compute_quadratic_affinity(to_numpy(factor))
    )[:4]
    is_warm = QuadraticOperator(factor).compute_modes(
        4, "implicit", context, compute_warm_start(QuadraticOperator(factor), 4, context)
    )
    monkeypatch.setattr(quadratic, "fits_workspace", lambda numbers: False)
    for modes in (is_warm, QuadraticOperator(factor).compute_modes(4, "tiled", context)):
        assert np.allclose(to_numpy(modes.eigenpairs.values), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("n", "m", "n_clusters", "expected_solver"),
    [(100_000, 6, 3, "direct"), (500_000, 90, 10, "implicit"), (7200, 380, 100, "tiled")],
)
def test_selected_solver_depends_on_factor_shape(n, m, n_clusters, expected_solver):
    assert (
        QuadraticOperator(torch.ones(1, m).expand(n, m)).select_solver(n_clusters, is_warm=n > 1e5)
        == expected_solver
    )


@pytest.mark.parametrize("width", [5, 128, 300])
def test_banded_outer_products_equal_einsum(context, width):
    rows, weights = context.draw_normal("rows", 50, width), context.draw_normal("weights", 50, 3)
    expected = np.einsum("nk,na,nb->kab", to_numpy(weights), to_numpy(rows), to_numpy(rows))
    assert np.allclose(to_numpy(sum_outer_products(rows, weights)), expected, atol=1e-4)
