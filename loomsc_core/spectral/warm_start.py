"""Estimates of the quadratic spectrum from a pilot, a subsample of the factor's rows."""

import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.decomposition import find_nearest_orthonormal
from loomsc_core.compute.linalg import compute_inner_products, subsample_rows
from loomsc_core.spectral.cuts import discretize_vectors
from loomsc_core.spectral.quadratic import QuadraticOperator

PILOT_TOLERANCE = 2e-2  # Resolves a wide gap, which is all that a pilot must show.
WIDE_GAP = 0.15  # Independent subspaces leave a wider eigengap than this after k.
_MIN_ROWS, _ROWS_PER_COLUMN, _MAX_ROWS = 2000, 10, 8000  # A pilot must be much taller than wide.
_MIN_AXIS_WEIGHT = 0.3  # A cluster's Σ p pᵀ has eigenvalues near 1 on its subspace, else near 0.


def sample_pilot(rows: Tensor) -> Tensor:
    """Return the evenly spaced rows that form the pilot."""
    return subsample_rows(rows, _get_pilot_size(rows))


def needs_warm_start(factor: Tensor) -> bool:
    """Return whether `factor` has enough rows for a pilot to save time."""
    return len(factor) > 2 * _get_pilot_size(factor)


def estimate_leading_forms(factor: Tensor, n_modes: int, context: FitContext) -> Tensor:
    """Return the forms (n_modes − 1, m, m) of the pilot's modes after the first."""
    pilot = QuadraticOperator(find_nearest_orthonormal(sample_pilot(factor)))
    vectors = pilot.solve_tiled(n_modes, context, PILOT_TOLERANCE).vectors
    return pilot.apply_adjoint(vectors[:, 1:], context)


def compute_warm_start(affinity: QuadraticOperator, n_modes: int, context: FitContext) -> Tensor:
    """Estimate the modes after the first, as a start for the implicit solver.

    Parameters
    ----------
    affinity : QuadraticOperator
        The affinity on all samples.
    n_modes : int
        Number of leading eigenpairs.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    Tensor of shape (b, m, m)
        Forms; b equals `n_modes` if the eigengap is wide, and is larger otherwise.
    """
    pilot = QuadraticOperator(find_nearest_orthonormal(sample_pilot(affinity.factor)))
    eigenpairs = pilot.solve_tiled(n_modes + max(8, n_modes // 5), context, PILOT_TOLERANCE)
    values = eigenpairs.values
    if len(values) <= n_modes or values[n_modes - 1] - values[n_modes] < WIDE_GAP:
        return pilot.apply_adjoint(eigenpairs.vectors[:, 1:], context)
    # Across a wide gap the modes are close to the clusters' own Σ p pᵀ. Sorting all samples into
    # the pilot's subspaces gives those at a fraction of the cost of one pass of eq. 33.
    clusters = discretize_vectors(eigenpairs.vectors[:, :n_modes], context)
    weights, directions = torch.linalg.eigh(pilot.compute_moments(clusters, n_modes))
    axis_clusters, axis_indices = (weights > _MIN_AXIS_WEIGHT).nonzero().T
    if len(axis_clusters) == 0:
        return pilot.apply_adjoint(eigenpairs.vectors[:, 1:], context)
    axes = directions[axis_clusters, :, axis_indices]
    membership = (axis_clusters == torch.arange(n_modes, device=context.device)[:, None]).float()

    def assign_chunk(chunk: slice) -> list[Tensor]:
        energies = compute_inner_products(affinity.factor[chunk], axes).square_()
        return [compute_inner_products(energies, membership).max(1).indices]

    (labels,) = context.map_chunks(affinity.n_samples, affinity.width, assign_chunk)
    extra_form = pilot.apply_adjoint(eigenpairs.vectors[:, n_modes : n_modes + 1], context)
    return torch.cat([affinity.compute_moments(labels, n_modes)[1:], extra_form])


def _get_pilot_size(rows: Tensor) -> int:
    return min(max(_MIN_ROWS, _ROWS_PER_COLUMN * rows.shape[1]), _MAX_ROWS)
