"""The sharpened affinities of one view."""

import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.linalg import normalize_rows
from loomsc_core.factorization.views import View
from loomsc_core.spectral.eigensolver import Eigenpairs
from loomsc_core.spectral.graph import Graph
from loomsc_core.spectral.neighbors import (
    compute_power_weights,
    compute_reconstruction_weights,
    find_nearest_neighbors,
)

DEFAULT_NEIGHBORS = 12  # Of the affinity of a route that cuts no graph, and of label smoothing.
MAX_DEFAULT_NEIGHBORS = 30
_CANDIDATE_NEIGHBORS = 24  # Offered to the reconstruction, which keeps only those that it needs.


class GraphFamily:
    """The neighbor graphs of one view at several densities, built on demand and cached."""

    def __init__(
        self, view: View, density: Tensor, max_neighbors: int, context: FitContext
    ) -> None:
        self.view, self.density, self.context = view, density, context
        self.rows = normalize_rows(view.rows)
        self.neighbors = find_nearest_neighbors(
            self.rows, max_neighbors, context, signed=view.signed
        )
        self._graphs: dict[int, Graph] = {}
        self._eigenpairs: dict[tuple[int, int], Eigenpairs] = {}

    def limit_neighbors(self, n_neighbors: int, n_clusters: int) -> int:
        """Limit `n_neighbors` to two thirds of the mean cluster size."""
        return max(2, min(n_neighbors, len(self.rows) // n_clusters * 2 // 3))

    def count_modes(self, n_clusters: int) -> int:
        """Return enough modes to split a graph into more fragments than clusters."""
        return max(min(n_clusters + max(10, n_clusters // 2), len(self.rows) // 3), n_clusters + 1)

    def get_graph(self, n_neighbors: int) -> Graph:
        """Return the graph with `n_neighbors` edges per sample."""
        if n_neighbors not in self._graphs:
            weights = compute_power_weights(self.neighbors, n_neighbors)
            self._graphs[n_neighbors] = Graph.from_neighbors(self.neighbors, weights, self.density)
        return self._graphs[n_neighbors]

    def get_eigenpairs(self, n_neighbors: int, n_modes: int) -> Eigenpairs:
        """Return the `n_modes` leading eigenpairs of that graph."""
        if (key := (n_neighbors, n_modes)) not in self._eigenpairs:
            graph = self.get_graph(n_neighbors)
            self._eigenpairs[key] = graph.compute_eigenpairs(n_modes, self.context)
        return self._eigenpairs[key]

    def blend_graphs(self, neighbor_counts: list[int]) -> Graph:
        """Sum those graphs and one of reconstruction weights, which follows thin curves."""
        rows, neighbors = self.rows, self.neighbors
        parts = [compute_power_weights(neighbors, count) for count in neighbor_counts]
        parts += [
            compute_reconstruction_weights(rows, neighbors, _CANDIDATE_NEIGHBORS, self.context)
        ]
        blend = torch.zeros_like(neighbors.similarities)
        for weights in parts:
            blend[:, : weights.shape[1]] += weights / weights.sum(1, keepdim=True)
        return Graph.from_neighbors(neighbors, blend, self.density)
