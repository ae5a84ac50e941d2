"""The sharpened affinity: a sparse symmetric graph on the landmarks."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.linalg import multiply_sparse, sum_by_group
from loomsc_core.spectral.eigensolver import Eigenpairs, find_leading_eigenpairs
from loomsc_core.spectral.neighbors import Neighbors

_TOLERANCE = 1e-3  # Enough for discretization; close eigenvalues are refined further.


@dataclass(frozen=True)
class Graph:
    """Both directions of each edge, sorted by source."""

    sources: Tensor
    targets: Tensor
    weights: Tensor
    n_nodes: int

    @classmethod
    def from_neighbors(
        cls, neighbors: Neighbors, weights: Tensor, density: Tensor | None = None
    ) -> Self:
        """Normalize each sample's weights to a sum of 1, and average the two directions.

        Parameters
        ----------
        neighbors : Neighbors
            Neighbor lists, by descending similarity.
        weights : Tensor of shape (n_nodes, n_neighbors)
            Directed edge weights.
        density : Tensor | None of shape (n_nodes,)
            Copies of each row; an edge counts once per pair of copies.

        Returns
        -------
        Self
            The symmetric graph.
        """
        n_nodes, n_neighbors = weights.shape
        weights = weights / weights.sum(1, keepdim=True)
        keep_mask = weights > 1e-6
        # A zero row has arbitrary neighbors, so its edges get a negligible weight.
        weights = (weights * torch.where(neighbors.similarities[:, :1] > 0, 0.5, 1e-4))[keep_mask]
        sources, targets = keep_mask.nonzero()[:, 0], neighbors.indices[:, :n_neighbors][keep_mask]
        if density is not None:
            weights = weights * density[sources] * density[targets]
        keys = torch.cat([sources * n_nodes + targets, targets * n_nodes + sources])
        edges, edge_indices = keys.unique(return_inverse=True)
        weights = sum_by_group(weights.repeat(2), edge_indices, len(edges))
        return cls(edges // n_nodes, edges % n_nodes, weights, n_nodes)

    @cached_property
    def offsets(self) -> Tensor:
        nodes = torch.arange(self.n_nodes + 1, device=self.sources.device)
        return torch.searchsorted(self.sources, nodes)

    @cached_property
    def degrees(self) -> Tensor:
        return sum_by_group(self.weights, self.sources, self.n_nodes)

    def multiply(self, block: Tensor) -> Tensor:
        """Multiply the affinity by a block of shape (n_nodes, b)."""
        return multiply_sparse(self.targets, self.offsets, self.weights, block)

    def sum_blocks(self, groups: Tensor, n_groups: int) -> Tensor:
        """Return the total affinity (n_groups, n_groups) between each pair of groups."""
        keys = groups[self.sources] * n_groups + groups[self.targets]
        return sum_by_group(self.weights.double(), keys, n_groups**2).view(n_groups, n_groups)

    def extract_subgraph(self, nodes: Tensor) -> "Graph":
        """Return the subgraph induced by the ascending `nodes`."""
        new_indices = self.sources.new_full((self.n_nodes,), -1)
        new_indices[nodes] = torch.arange(len(nodes), device=nodes.device)
        sources, targets = new_indices[self.sources], new_indices[self.targets]
        keep_mask = (sources >= 0) & (targets >= 0)
        return Graph(sources[keep_mask], targets[keep_mask], self.weights[keep_mask], len(nodes))

    def compute_eigenpairs(self, n_modes: int, context: FitContext) -> Eigenpairs:
        """Return the `n_modes` leading eigenpairs of the normalized affinity."""
        scale = self.degrees.clamp_min(1e-20).rsqrt()
        normalized = self.weights * scale[self.sources] * scale[self.targets]
        operator = partial(multiply_sparse, self.targets, self.offsets, normalized)
        first = self.degrees.sqrt()
        return find_leading_eigenpairs(
            operator, first, n_modes, context, floor=-1, tolerance=_TOLERANCE, relative=True
        )
