"""Partitions from a graph's eigenvectors, and a score that compares them without true labels."""

import numpy as np
import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.linalg import average_by_group, compute_squared_norms, normalize_rows
from loomsc_core.samples import Array
from loomsc_core.spectral.graph import Graph
from loomsc_core.spectral.kmeans import check_convergence, run_lloyd

_MIN_CONDUCTANCE = 0.003  # Differences below this do not favor one partition over another.
_MAX_IMBALANCE = 6  # A cluster this many times smaller than the mean is penalized.
_SMOOTHING_STEPS, _SMOOTHING_INERTIA = 6, 0.1  # Inertia keeps near-ties from oscillating.


def discretize_vectors(vectors: Tensor, context: FitContext) -> Tensor:
    """Cluster the normalized rows by k-means, seeded deterministically by pivoted QR.

    Parameters
    ----------
    vectors : Tensor of shape (n, k)
        Leading eigenvectors.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    Tensor of shape (n,)
        Labels of k non-empty clusters.
    """
    n_clusters = vectors.shape[1]
    residuals, pivots = compute_squared_norms(vectors), []
    basis = vectors.new_zeros((n_clusters, n_clusters))
    columns = vectors.T.contiguous()
    for step in range(n_clusters):
        pivots.append(residuals.argmax()[None])
        row = vectors[pivots[-1]]
        basis[step] = normalize_rows(row - row @ basis.T @ basis)[0]
        residuals -= (basis[step] @ columns).square_()
    left, _, right = torch.linalg.svd(vectors[torch.cat(pivots)])
    return run_lloyd(normalize_rows(vectors), left @ right, context, max_iterations=20)[0]


def compute_merge_order(blocks: Array, linkage: str) -> list[tuple[int, int]]:
    """Merge groups two at a time until one is left.

    Parameters
    ----------
    blocks : Array of shape (n_groups, n_groups)
        Total affinity between each pair of groups.
    linkage : str
        "average" merges the most densely linked pair. "entropy" weighs a link against the groups'
        volumes, so that a small isolated group does not remain a cluster.

    Returns
    -------
    list[tuple[int, int]]
        The merges in order, as (target, source).
    """
    blocks = blocks / blocks.sum()
    volumes, internal = blocks.sum(1) + 1e-300, blocks.diagonal().copy()

    def compute_gains(group: int) -> Array:
        if linkage == "average":
            merge_gains: Array = blocks[group] / volumes / volumes[group]
        else:
            entropies = internal * np.log(volumes)
            joined = internal + internal[group] + 2 * blocks[group]
            merge_gains = entropies + entropies[group] - joined * np.log(volumes + volumes[group])
        return np.where(is_active & (np.arange(len(is_active)) != group), merge_gains, -np.inf)

    is_active = np.ones(len(blocks), bool)
    gain_matrix = np.stack([compute_gains(group) for group in range(len(blocks))])
    order = []
    for _ in range(len(blocks) - 1):
        target, source = divmod(int(gain_matrix.argmax()), len(blocks))
        order.append((target, source))
        internal[target] += internal[source] + 2 * blocks[target, source]
        volumes[target] += volumes[source]
        blocks[target] = blocks[:, target] = blocks[target] + blocks[source]
        is_active[source] = False
        gain_matrix[source] = gain_matrix[:, source] = -np.inf
        gain_matrix[target] = gain_matrix[:, target] = compute_gains(target)
    return order


def cut_merge_tree(order: list[tuple[int, int]], n_clusters: int) -> Array:
    """Stop the merges at `n_clusters` clusters.

    Parameters
    ----------
    order : list[tuple[int, int]]
        Result of `compute_merge_order`.
    n_clusters : int
        Number of clusters k.

    Returns
    -------
    Array of shape (n_groups,)
        The cluster of each group.
    """
    groups = np.arange(len(order) + 1)
    for target, source in order[: len(groups) - n_clusters]:
        groups[groups == source] = target
    return np.unique(groups, return_inverse=True)[1]


def compute_fragment_links(graph: Graph, fragments: Tensor, n_groups: int, rows: Tensor) -> Array:
    """Sum the affinity between fragments, plus a small similarity that orders unlinked ones.

    Parameters
    ----------
    graph : Graph
        Sparse affinity.
    fragments : Tensor of shape (n,)
        Fragment index of each node.
    n_groups : int
        Number of groups.
    rows : Tensor of shape (n, m)
        Unit factor rows.

    Returns
    -------
    Array of shape (n_groups, n_groups)
        Positive link weights.
    """
    blocks = graph.sum_blocks(fragments, n_groups)
    centroids, volumes = average_by_group(rows, fragments, n_groups).double(), blocks.sum(1)
    kernel = (-torch.cdist(centroids, centroids)).exp()
    similarity = kernel * torch.outer(volumes, volumes) / volumes.sum()
    return (blocks + 1e-7 * similarity).numpy(force=True)


def smooth_labels(graph: Graph, labels: Tensor, n_clusters: int) -> Tensor:
    """Move each sample to the cluster that holds most of its affinity, emptying none.

    Parameters
    ----------
    graph : Graph
        Sparse affinity.
    labels : Tensor of shape (n,)
        Cluster index of each row.
    n_clusters : int
        Number of clusters k.

    Returns
    -------
    Tensor of shape (n,)
        The smoothed labels.
    """
    identity = torch.eye(n_clusters, device=labels.device)
    for _ in range(_SMOOTHING_STEPS):
        members = identity.index_select(0, labels)
        votes = graph.multiply(members)
        votes.addcmul_(members, graph.degrees[:, None], value=_SMOOTHING_INERTIA)
        new_labels = votes.max(1).indices  # On a CPU this is faster than argmax.
        has_converged, is_full = check_convergence(labels, new_labels, n_clusters)
        if has_converged or not is_full:
            break
        labels = new_labels
    return labels


def compute_conductances(blocks: Tensor) -> Tensor:
    """Return the fraction (k,) of each group's affinity that leaves it, from block sums (k, k)."""
    return (1 - blocks.diagonal() / blocks.sum(1)).nan_to_num(0).clamp(0, 1)


def score_cut(blocks: Tensor) -> float:
    """Score a partition: its effective number of clusters minus 1, over its mean conductance.

    The normalized cut alone would favor cutting off a few outliers. The imbalance penalty
    multiplies the conductance, so it does not affect a partition that cuts no edge.

    Parameters
    ----------
    blocks : Tensor of shape (k, k)
        Total affinity between each pair of clusters.

    Returns
    -------
    float
        The score; higher is better.
    """
    fractions = blocks.sum(1).clamp_min(1e-300) / blocks.sum()
    penalty = (fractions.mean() / fractions.min() / _MAX_IMBALANCE).clamp_min(1).sqrt()
    conductance = compute_conductances(blocks).mean() * penalty
    return float(torch.special.entr(fractions).sum().expm1() / (conductance + _MIN_CONDUCTANCE))
