"""The density route: cut the spanning tree of mutual reachability, as HDBSCAN does.

Edges are cut in the order of the density modes that they separate, which gives one partition for
every k. Noise points stay with the mode that the tree attaches them to.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial.distance import cdist

from loomsc_core.candidates.base import Proposal, Request
from loomsc_core.candidates.space import SearchSpace
from loomsc_core.compute.linalg import average_by_group
from loomsc_core.samples import Array

_CORE_NEIGHBORS = (3, 12)  # Few neighbors follow thin curves; more resist noise.
_MIN_MODE_SIZE = 3


def generate_density_cuts(space: SearchSpace, request: Request) -> Iterator[Proposal]:
    """Yield, for each density estimate, the k most prominent modes."""
    for n_neighbors in _CORE_NEIGHBORS:
        edges = _get_ranked_edges(space, n_neighbors)[:, request.n_clusters - 1 :]
        forest = coo_array((np.ones(edges.shape[1]), tuple(edges)), (space.n_rows,) * 2)
        labels = connected_components(forest, directed=False)[1].astype(np.int64)
        yield Proposal("density", f"{n_neighbors} neighbors", space.context.to_tensor(labels))


def _get_ranked_edges(space: SearchSpace, n_neighbors: int) -> Array:
    """Return the tree's edges (2, n − 1), by descending prominence of their weaker side."""

    def rank_edges() -> Array:
        indices, distances = (x.numpy(force=True) for x in space.neighbors)
        core_distances = distances[:, :n_neighbors].mean(1)
        reach = distances.clip(core_distances[:, None]).clip(core_distances[indices])
        edges, lengths = _build_spanning_tree(space, indices, reach)
        prominences = _compute_prominences(edges, np.log(lengths), np.log(core_distances))
        return edges[:, np.argsort(-prominences, kind="stable")]

    return space.memoize(("density", n_neighbors), rank_edges)


def _build_spanning_tree(space: SearchSpace, indices: Array, reach: Array) -> tuple[Array, Array]:
    """Return edges (2, n − 1) and lengths, ascending. Components are linked by their centroids."""
    sources = np.arange(space.n_rows).repeat(indices.shape[1])
    graph = coo_array((reach.ravel(), (sources, indices.ravel())), (space.n_rows,) * 2)
    forest = minimum_spanning_tree(graph).tocoo()
    n_components, components = connected_components(forest, directed=False)
    groups = space.context.to_tensor(components.astype(np.int64))
    centroids = average_by_group(space.points, groups, n_components).numpy(force=True)
    links = minimum_spanning_tree(np.triu(cdist(centroids, centroids) + reach.max(), 1)).tocoo()
    representatives = np.unique(components, return_index=True)[1]
    edges = np.c_[np.array(forest.coords), representatives[np.array(links.coords, int)]]
    lengths = np.r_[forest.data, links.data]
    order = np.argsort(lengths, kind="stable")
    return edges[:, order], lengths[order]


def _compute_prominences(edges: Array, log_lengths: Array, log_core_distances: Array) -> Array:
    """Score each edge by the smaller log density excess of its two sides, as a z-score."""
    n = len(log_core_distances)
    parents, sizes, sums, prominences = list(range(n)), [1] * n, log_core_distances.tolist(), []
    for a, b, level in zip(*edges.tolist(), log_lengths.tolist(), strict=True):
        while parents[a] != a:  # Inlined, as scipy's DisjointSet took most of this route's time.
            a = parents[a]
        while parents[b] != b:
            b = parents[b]
        a, b = (a, b) if sizes[a] <= sizes[b] else (b, a)
        excess = min((sizes[x] * level - sums[x]) / sizes[x] ** 0.5 for x in (a, b))
        prominences.append(excess if sizes[a] >= _MIN_MODE_SIZE else 0)
        parents[a], sizes[b], sums[b] = b, sizes[a] + sizes[b], sums[a] + sums[b]
    return np.array(prominences)
