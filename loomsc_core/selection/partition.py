"""From the selected proposal to a clustering of the landmarks, with its affinity."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from loomsc_core.candidates import geometries
from loomsc_core.candidates.graph_cuts import get_family
from loomsc_core.candidates.graphs import DEFAULT_NEIGHBORS, GraphFamily
from loomsc_core.config import SearchConfig
from loomsc_core.encoders.base import Features
from loomsc_core.factorization.views import View, extend_affine_view
from loomsc_core.model.steps import apply_steps
from loomsc_core.report import ScoredCandidate
from loomsc_core.selection.clustering import Clustering, Partition
from loomsc_core.selection.criterion import ScoredProposal, compute_support
from loomsc_core.selection.search_rows import SearchRows
from loomsc_core.selection.structure import detect_structure
from loomsc_core.spectral.kmeans import fill_empty_clusters

_BOTTLENECK_WIDTH, _BOTTLENECK_EIGENVALUE = 30, 0.98  # No Gaussian this wide has such a cut.


def build_clustering(
    features: Features,
    rows: SearchRows,
    best: ScoredProposal,
    scored: list[ScoredProposal],
    level_labels: list[Tensor],
    search: SearchConfig,
) -> Clustering:
    """Carry labels from the search rows to their landmarks, and build the affinity of those.

    Parameters
    ----------
    features : Features
        Features of all landmarks.
    rows : SearchRows
        Each of its far groups becomes a cluster.
    best, scored : ScoredProposal, list of ScoredProposal
        The selected proposal, and all that were compared.
    level_labels : list of Tensor
        Partitions of the search rows at other values of k.
    search : SearchConfig
        The user's `width` and `neighbors`.

    Returns
    -------
    Clustering
        Of the landmarks that are search rows or in a far group.
    """
    space, proposal = rows.space, best.proposal
    n_main = int(proposal.labels.max()) + 1
    k = n_main + len(rows.far_groups)
    indices, inverse = torch.cat([rows.indices, *rows.far_groups]).unique(return_inverse=True)
    positions = torch.arange(len(inverse), device=inverse.device)
    first_rows = torch.zeros_like(indices).scatter_reduce_(
        0, inverse, positions, "amin", include_self=False
    )

    def extend_labels(labels: Tensor) -> Tensor:
        far_labels = (
            torch.full_like(x, i) + labels.max() for i, x in enumerate(rows.far_groups, 1)
        )
        return torch.cat([labels, *far_labels])[first_rows]

    labels = fill_empty_clusters(extend_labels(proposal.labels), -features.density[indices], k)
    support = F.pad(
        compute_support(best, scored, n_main), (0, len(inverse) - space.n_rows), value=1
    )

    family, n_neighbors = _get_search_graph(rows, best, search, k)
    geometry, width = family.view.geometry, family.view.width
    if space.views.values is not features.values or rows.far_groups:
        view = _extend_view(features, rows, search) if rows.far_groups else family.view
        features = replace(
            features, values=features.values[indices], density=features.density[indices]
        )
        view = replace(view, rows=apply_steps(view.steps, features.values))
        family = GraphFamily(
            view, features.density, max(n_neighbors, DEFAULT_NEIGHBORS), space.context
        )
    memberships = F.one_hot(labels, k).float()
    if proposal.route == "graph":  # Cuts of a graph are noisy at the scale of single samples.
        graph = family.get_graph(family.limit_neighbors(DEFAULT_NEIGHBORS, k))
        memberships = (memberships + graph.multiply(memberships) / graph.degrees[:, None]) / 2
    graph, eigenpairs = (
        family.get_graph(n_neighbors),
        family.get_eigenpairs(n_neighbors, family.count_modes(k)),
    )

    is_wide = space.is_graph_only and width > _BOTTLENECK_WIDTH and k > 1
    has_bottleneck = is_wide and bool((eigenpairs.values[1:2] > _BOTTLENECK_EIGENVALUE).any())
    return Clustering(
        features,
        indices,
        family.view,
        proposal.route,
        k,
        Partition(
            labels,
            graph,
            eigenpairs,
            geometry,
            width,
            n_neighbors,
            memberships,
            support[first_rows],
        ),
        has_structure=has_bottleneck or k > n_main or detect_structure(space),
        level_labels=[extend_labels(x) for x in level_labels],
        tried=[
            _describe_candidate(x, k)
            for x in sorted(scored, key=lambda x: (x is not best, -x.score))
        ],
    )


def _get_default_view(rows: SearchRows, search: SearchConfig, k: int) -> View:
    return geometries.list_views(
        rows.space.features, rows.space.views, replace(search, geometry="affine"), k
    )[0]


def _get_search_graph(
    rows: SearchRows, best: ScoredProposal, search: SearchConfig, k: int
) -> tuple[GraphFamily, int]:
    """Return the graph that was cut, or else the default one."""
    if cut := best.proposal.cut:
        return cut.family, cut.n_neighbors
    family = get_family(rows.space, _get_default_view(rows, search, k), search)
    default = family.limit_neighbors(DEFAULT_NEIGHBORS, k)
    return family, default if search.neighbors == "auto" else search.neighbors


def _extend_view(features: Features, rows: SearchRows, search: SearchConfig) -> View:
    """Add axes toward the far groups, as the search rows may not vary in their directions."""
    view = _get_default_view(rows, replace(search, width="auto"), 1)
    centroids = torch.stack([features.values[group].mean(0) for group in rows.far_groups])
    return replace(view, steps=extend_affine_view(view, centroids))


def _describe_candidate(scored: ScoredProposal, k: int) -> ScoredCandidate:
    route, variant = scored.proposal.route, scored.proposal.variant
    return ScoredCandidate(
        route=route, variant=variant, n_clusters=k, score=scored.score, agreement=scored.agreement
    )
