"""A 2-D layout in which neighbors attract and random pairs repel. It ignores the labels."""

import numpy as np

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.linalg import normalize_rows, select_evenly_spaced
from loomsc_core.fit_result import FitResult
from loomsc_core.report import Embedding
from loomsc_core.samples import Array
from loomsc_core.spectral.neighbors import find_nearest_neighbors

_MAX_POINTS = 2000  # Enough for a scatter plot.
_N_NEIGHBORS, _N_NEGATIVES, _N_EPOCHS = 5, 8, 100  # Few suffice after a spectral initialization.


def build_embedding(fit: FitResult, labels: Array, context: FitContext) -> Embedding:
    """Lay out a subsample of the distinct samples.

    Parameters
    ----------
    fit : FitResult
        The completed fit.
    labels : Array of shape (n_samples,)
        Public labels, for the colors.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    Embedding
        Coordinates, by ascending row number.
    """
    vectors = fit.eigenpairs.vectors
    selected = select_evenly_spaced(len(vectors), _MAX_POINTS, context.device)
    positions = context.to_tensor(fit.landmark_indices)[selected] if fit.graph else selected
    rows = normalize_rows(fit.factor[positions] * (fit.singular_values if fit.graph else 1))
    neighbors = find_nearest_neighbors(rows, _N_NEIGHBORS, context, signed=fit.signed).indices
    n_modes = max(3, int(fit.head_labels.max()) + 1)  # The same at every level of the hierarchy.
    modes = normalize_rows(vectors[selected, :n_modes]).numpy(force=True)
    points = _optimize_layout(
        _initialize_layout(modes, context), neighbors.numpy(force=True), context
    )
    indices = fit.row_index.distinct[positions.numpy(force=True)]
    order = np.argsort(indices)
    return Embedding(
        indices=indices[order].tolist(),
        x=points.real[order].astype(float).round(3).tolist(),
        y=points.imag[order].astype(float).round(3).tolist(),
        labels=labels[indices[order]].tolist(),
        sample_size=len(selected) if len(selected) < len(fit.row_index.position) else None,
    )


def _initialize_layout(modes: Array, context: FitContext) -> Array:
    """Project the spectral embedding along a spiral, to points as complex numbers."""
    steps = np.arange(modes.shape[1])
    points = modes @ (np.sqrt(steps) * np.exp(2.4j * steps))
    points -= points.mean()
    jitter = context.create_rng("layout").normal(0, 0.3, (len(points), 2)) @ [1, 1j]
    start: Array = 8 * points / (points.std() or 1) + jitter
    return start.astype(np.complex64)


def _optimize_layout(points: Array, neighbors: Array, context: FitContext) -> Array:
    rng, n_points = context.create_rng("strangers"), len(points)
    targets = neighbors.ravel()
    degrees = neighbors.shape[1] + np.bincount(targets, minlength=n_points)
    for rate in np.linspace(1, 0, _N_EPOCHS, endpoint=False, dtype=np.float32):
        attraction = points[neighbors] - points[:, None]
        attraction *= 1 / (1 + attraction.real**2 + attraction.imag**2)
        gradient = attraction.sum(1)
        np.subtract.at(gradient, targets, attraction.ravel())
        repulsion = points[:, None] - points[rng.integers(0, n_points, (n_points, _N_NEGATIVES))]
        squares = repulsion.real**2 + repulsion.imag**2
        repulsion *= 1 / ((0.05 + squares) * (1 + squares))
        points += rate * (2 * gradient / degrees + 0.7 * repulsion.sum(1))
    points -= points.mean()
    return points
