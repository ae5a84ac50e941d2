"""k-means with the conventions of Appendix E: it always returns k non-empty clusters."""

from collections.abc import Sequence

import torch
from torch import Tensor

from loomsc_core.compute import linalg
from loomsc_core.compute.context import FitContext

_MAX_ITERATIONS = 100  # Bounds the time of a run that converges slowly.


def draw_seed_indices(
    rows: Tensor, n_clusters: int, context: FitContext, n_restarts: int = 1
) -> Tensor:
    """Draw k-means++ seeds (eq. 51).

    Parameters
    ----------
    rows : Tensor of shape (n, d)
        Points.
    n_clusters : int
        Number of clusters k.
    context : FitContext
        Device, random streams and progress reporting.
    n_restarts : int
        Number of independent draws.

    Returns
    -------
    Tensor of shape (n_restarts, n_clusters)
        Row indices, distinct within a restart.
    """
    draws = context.to_tensor(context.create_rng("seeds").random((n_clusters, n_restarts, 1)))
    nearest = rows.new_full((n_restarts, len(rows)), torch.inf)
    is_unused = torch.ones_like(nearest)
    probabilities, selected = is_unused, []
    for draw in draws:
        # Integer weights, as a floating-point cumsum on CUDA differs from run to run.
        weights = probabilities.double() / probabilities.amax(1, keepdim=True)
        cumulative = (weights * (2**52 // len(rows))).long().cumsum(1)
        indices = torch.searchsorted(cumulative, (draw * cumulative[:, -1:]).long(), right=True)
        selected.append(indices)
        is_unused = is_unused.scatter(1, indices, 0)
        distances = linalg.compute_squared_distances(rows[indices[:, 0]], rows)
        nearest = torch.minimum(nearest, distances) * is_unused
        probabilities = torch.where(nearest.sum(1, keepdim=True) > 0, nearest, is_unused)
    return torch.cat(selected, 1)


def fill_empty_clusters(labels: Tensor, errors: Tensor, n_clusters: int) -> Tensor:
    """Move into each empty cluster, in place, the worst-fitting sample of a larger one.

    Parameters
    ----------
    labels : Tensor of shape (n,)
        Cluster index of each row.
    errors : Tensor of shape (n,)
        How badly each sample fits its cluster.
    n_clusters : int
        Number of clusters k.

    Returns
    -------
    Tensor of shape (n,)
        `labels`.
    """
    for empty in (linalg.count_by_group(labels, n_clusters) == 0).nonzero():
        can_move = linalg.count_by_group(labels, n_clusters)[labels] > 1
        labels.scatter_(0, torch.where(can_move, errors, -torch.inf).argmax()[None], empty)
    return labels


def check_convergence(previous: Tensor, labels: Tensor, n_clusters: int) -> list[bool]:
    """Return whether no label changed and whether no cluster is empty, in one device read."""
    is_full = linalg.count_by_group(labels, n_clusters).all()
    return torch.stack([(previous == labels).all(), is_full]).tolist()


def run_lloyd(
    rows: Tensor, centroids: Tensor, context: FitContext, max_iterations: int = _MAX_ITERATIONS
) -> tuple[Tensor, Tensor]:
    """Run Lloyd's algorithm (eq. 54).

    Parameters
    ----------
    rows : Tensor of shape (n, d)
        Points.
    centroids : Tensor of shape (k, d)
        Initial centroids.
    context : FitContext
        Device, random streams and progress reporting.
    max_iterations : int
        Iteration limit.

    Returns
    -------
    labels : Tensor of shape (n,)
        Cluster indices.
    centroids : Tensor of shape (k, d)
        Their means.
    """
    labels, n_clusters = rows.new_full((len(rows),), -1, dtype=torch.int64), len(centroids)

    def find_nearest(chunk: slice) -> Sequence[Tensor]:
        return linalg.compute_squared_distances(rows[chunk], centroids).min(1)

    for _ in range(max_iterations):
        distances, nearest = context.map_chunks(len(rows), n_clusters, find_nearest)
        has_converged, is_full = check_convergence(labels, nearest, n_clusters)
        if not is_full:
            has_converged = torch.equal(labels, fill_empty_clusters(nearest, distances, n_clusters))
        if has_converged:
            break
        labels, centroids = nearest, linalg.average_by_group(rows, nearest, n_clusters)
    return labels, centroids


def fit_kmeans(
    rows: Tensor, n_clusters: int, context: FitContext, n_restarts: int = 10
) -> tuple[Tensor, Tensor]:
    """Run k-means from several seedings, and keep the lowest distortion.

    Parameters
    ----------
    rows : Tensor of shape (n, d)
        Points.
    n_clusters : int
        Number of clusters k.
    context : FitContext
        Device, random streams and progress reporting.
    n_restarts : int
        Number of seedings.

    Returns
    -------
    labels : Tensor of shape (n,)
        Cluster indices.
    centroids : Tensor of shape (n_clusters, d)
        Their means.
    """
    seedings = draw_seed_indices(rows, n_clusters, context, n_restarts)
    results = (run_lloyd(rows, rows[seeds], context) for seeds in seedings)
    return min(results, key=lambda x: float(linalg.compute_squared_norms(rows - x[1][x[0]]).sum()))
