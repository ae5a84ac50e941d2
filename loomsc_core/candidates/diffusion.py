"""The diffusion route: average each row over its neighborhood, then cut by distance.

Averaging removes the noise that dominates distances between embeddings or cells.
"""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from loomsc_core.candidates.base import Proposal, Request
from loomsc_core.candidates.space import SearchSpace
from loomsc_core.candidates.ward import run_ward_kmeans
from loomsc_core.compute.linalg import normalize_rows
from loomsc_core.spectral.graph import Graph
from loomsc_core.spectral.neighbors import Neighbors

_NEIGHBOR_COUNTS = (15, 10)  # The sparser graph keeps small clusters apart; drafts skip it.
_N_STEPS = 6  # Accuracy is flat from 3 to 16 steps.
_DECAY = 1.5  # Of an edge's weight, per mean distance beyond the nearest neighbor.


def generate_diffusion_clusters(space: SearchSpace, request: Request) -> Iterator[Proposal]:
    """Yield the k-means partition of the points diffused on each graph."""
    has_second_graph = space.features.kind == "embedding" and not request.is_draft
    for n_neighbors in _NEIGHBOR_COUNTS[: 1 + has_second_graph]:
        variant = f"{n_neighbors} neighbors"
        points = space.memoize(
            ("diffused", n_neighbors), partial(_diffuse_points, space, n_neighbors)
        )
        yield Proposal(
            "diffusion", variant, run_ward_kmeans(space, variant, points, request.n_clusters)
        )


def _diffuse_points(space: SearchSpace, n_neighbors: int) -> Tensor:
    indices, distances = (x[:, :n_neighbors] for x in space.neighbors)
    excess = distances - distances[:, :1]
    weights = (-_DECAY * excess / excess.mean(1, keepdim=True).clamp_min(1e-20)).exp()
    graph = Graph.from_neighbors(Neighbors(indices, weights, torch.ones_like(weights)), weights)
    scales = 1 / graph.degrees[:, None]  # So that hubs, common in many dimensions, do not dominate.
    points, totals = space.points, graph.multiply(scales)
    for _ in range(_N_STEPS):
        points = graph.multiply(points * scales) / totals
    return normalize_rows(points) if space.features.kind == "embedding" else points
