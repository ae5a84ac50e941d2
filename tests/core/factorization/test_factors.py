import numpy as np
import pytest

from loomsc_core.compute.decomposition import orthonormalize
from loomsc_core.compute.linalg import compute_inner_products, compute_orthogonality_error
from loomsc_core.factorization.spectrum import compute_spectrum
from loomsc_core.factorization.updates import solve_procrustes, update_factors
from tests.core.reference import make_orthonormal, to_numpy


def make_latent(rng, rank=None):
    n, d = rng.integers(30, 90), rng.integers(12, 120)
    rank = rank or min(n, d)
    return (rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d))).astype("f")


@pytest.mark.parametrize("shape", [(900, 400), (400, 900)])
def test_partial_spectrum_equals_leading_svd(context, rng, shape):
    left, right = (make_orthonormal(rng, n, 400) for n in shape)
    values = 1 / np.arange(1, 401)
    spectrum = compute_spectrum(context.to_tensor((left * values @ right.T).astype("f")), 60)
    assert spectrum.rank == 60
    assert np.allclose(to_numpy(spectrum.energies)[:30], values[:30] ** 2, rtol=1e-3)
    assert np.abs(to_numpy(spectrum.axes) @ right).diagonal()[:30].min() > 0.99


def test_factor_loss_decomposes_as_in_eq_14(context, rng):
    z = make_latent(rng)
    basis = rng.standard_normal((z.shape[1], 5)).astype("f")
    factor = solve_procrustes(context.to_tensor(z), context.to_tensor(basis))
    p = to_numpy(factor)
    best = z.T @ p
    expected = ((z - p @ basis.T) ** 2).sum()
    assert expected == pytest.approx(
        ((z - p @ p.T @ z) ** 2).sum() + ((basis - best) ** 2).sum(), 1e-4
    )


def test_factor_updates_equal_eqs_21_and_22(context, rng):
    z = make_latent(rng)
    basis = rng.standard_normal((z.shape[1], 6)).astype("f")
    left, _, right = np.linalg.svd(z.astype(float) @ basis, full_matrices=False)
    expected, inputs = left @ right, (context.to_tensor(z), context.to_tensor(basis))
    assert np.allclose(to_numpy(solve_procrustes(*inputs)), expected, atol=1e-4)
    factors = update_factors(*inputs)
    next_basis, factor = to_numpy(factors.basis), to_numpy(factors.factor)
    assert np.allclose(factor @ factor.T, expected @ expected.T, atol=1e-4)
    assert np.allclose(factor @ next_basis.T, expected @ expected.T @ z, atol=1e-3)


def test_svd_factor_reaches_residual_of_proposition_2(context, rng):
    z = make_latent(rng)
    p = to_numpy(
        orthonormalize(
            compute_inner_products(
                context.to_tensor(z), compute_spectrum(context.to_tensor(z)).axes[:7]
            )
        )[0]
    )
    tail = (np.linalg.svd(z.astype(float), compute_uv=False)[7:] ** 2).sum()
    assert ((z - p @ p.T @ z) ** 2).sum() == pytest.approx(tail, 1e-4)


def test_factor_updates_descend_to_optimum_of_proposition_3(context, rng):
    z = context.to_tensor(make_latent(rng))
    basis, losses = z[:4].T, []
    for _ in range(400):
        factor = solve_procrustes(z, basis)
        losses.append(float((z - factor @ basis.T).square().sum()))
        factors = update_factors(z, basis)
        basis, factor = factors.basis, factors.factor
        losses.append(float((z - factor @ basis.T).square().sum()))
    assert (np.diff(losses) <= 1e-5 * losses[0]).all()
    assert losses[-1] == pytest.approx(
        (np.linalg.svd(to_numpy(z), compute_uv=False)[4:] ** 2).sum(), 1e-3
    )


def test_rank_deficient_latent_gives_orthonormal_factor(context, rng):
    z = context.to_tensor(make_latent(rng, rank=3))
    factor = solve_procrustes(z, z[:8].T)
    assert compute_orthogonality_error(factor) < 1e-4
    assert np.allclose(to_numpy(factor @ (factor.T @ z)), to_numpy(z), atol=1e-3)
    assert compute_spectrum(z).rank == 3
