"""Orthonormalization and subspace iteration."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from loomsc_core.compute import linalg
from loomsc_core.compute.context import FitContext
from loomsc_core.compute.devices import get_chunk_size

_ORTHOGONALITY_TOLERANCE = 1e-3  # Of ‖PᵀP − I‖; above it, a slower and more stable method runs.
_POWER_ITERATIONS = 3  # Enough for the leading axes; the weakest stay approximate.

type Operator = Callable[[Tensor], Tensor]


def iterate_subspace(
    operator: Operator, start: Tensor, n_iterations: int, orthonormalize: Operator | None = None
) -> Tensor:
    """Approximate the leading invariant subspace of a symmetric operator.

    `torch.svd_lowrank` would draw from the global generator.

    Parameters
    ----------
    operator : Operator
        Multiplies a block of columns by the matrix.
    start : Tensor of shape (n, m)
        Initial block.
    n_iterations : int
        Number of multiplications.
    orthonormalize : Operator | None
        Returns a basis of a block; Householder QR by default.

    Returns
    -------
    Tensor of shape (n, m)
        An orthonormal basis.
    """
    for _ in range(n_iterations):
        image = operator(start)
        start = orthonormalize(image) if orthonormalize else torch.linalg.qr(image).Q
    return start


def approximate_eigenpairs(matrix: Tensor, n_modes: int) -> tuple[Tensor, Tensor]:
    """Approximate the leading eigenpairs by subspace iteration, from a start that ignores the seed.

    Parameters
    ----------
    matrix : Tensor of shape (n, n)
        Positive semidefinite matrix.
    n_modes : int
        Number of leading eigenpairs.

    Returns
    -------
    values : Tensor of shape (n_modes,)
        Descending eigenvalues.
    vectors : Tensor of shape (n, n_modes)
        Eigenvectors as columns.
    """
    start = FitContext(matrix.device).draw_normal("axes", len(matrix), n_modes + n_modes // 4)
    multiply = partial(linalg.compute_inner_products, matrix)
    basis = iterate_subspace(lambda x: multiply(x.T), start.to(matrix), _POWER_ITERATIONS)
    reduced = linalg.compute_cross_products(basis, multiply(basis.T))
    values, rotation = linalg.decompose_symmetric(reduced)
    return values[:n_modes], linalg.compute_inner_products(basis, rotation[:, :n_modes].T)


def orthonormalize(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Overwrite rows with an orthonormal factor P, dropping numerically null columns.

    Parameters
    ----------
    rows : Tensor of shape (n, d)
        The matrix, which is modified in place.

    Returns
    -------
    factor : Tensor of shape (n, m)
        P = rows Wᵀ.
    singular_values : Tensor of shape (m,)
        Of `rows`, descending.
    weight : Tensor of shape (m, d)
        W.
    """
    eigenvalues, vectors = linalg.decompose_symmetric(linalg.compute_gram(rows))
    width = max(1, int((eigenvalues > 1e-6 * eigenvalues[0]).sum()))
    values = eigenvalues[:width].clamp_min(1e-30).sqrt()
    weight = (vectors[:, :width] / values).T.float().contiguous()
    factor = _transform_in_place(rows, weight)
    if values[-1] < 0.1 * values[0]:  # The Gram matrix squared the condition number.
        correction = _compute_inverse_root(linalg.compute_gram(factor)).float()
        factor, weight = _transform_in_place(factor, correction), correction @ weight
    return factor.contiguous(), values.float(), weight


def _transform_in_place(rows: Tensor, weight: Tensor) -> Tensor:
    for chunk in rows.split(get_chunk_size(rows.shape[1], rows.device)):
        chunk[:, : len(weight)] = linalg.compute_inner_products(chunk, weight)
    return rows[:, : len(weight)]


def find_nearest_orthonormal(rows: Tensor) -> Tensor:
    """Compute U Vᵀ of the thin SVD, through the faster Gram matrix where that is accurate.

    Parameters
    ----------
    rows : Tensor of shape (n, m)
        The matrix.

    Returns
    -------
    Tensor of shape (n, m)
        The nearest matrix with orthonormal columns.
    """
    rows64 = rows.double()
    factor = (rows64 @ _compute_inverse_root(linalg.compute_gram(rows64))).to(rows.dtype)
    if linalg.compute_orthogonality_error(factor) <= _ORTHOGONALITY_TOLERANCE:
        return factor
    # The Gram matrix squares the condition number; a second pass corrects the weakest directions.
    correction = _compute_inverse_root(linalg.compute_gram(factor)).to(rows.dtype)
    factor = linalg.compute_inner_products(factor, correction)
    if linalg.compute_orthogonality_error(factor) <= _ORTHOGONALITY_TOLERANCE:
        return factor
    left, _, right = torch.linalg.svd(rows64, full_matrices=False)  # This completes the basis.
    completed: Tensor = (left @ right).to(rows.dtype)
    return completed


def _compute_inverse_root(symmetric: Tensor) -> Tensor:
    eigenvalues, vectors = linalg.decompose_symmetric(symmetric)
    roots = eigenvalues.maximum(1e-16 * eigenvalues[0]).clamp_min(1e-300).sqrt()
    return (vectors / roots) @ vectors.T
