"""The graph route: spectral cuts of the sharpened affinity, for several views and densities."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from loomsc_core.candidates import geometries
from loomsc_core.candidates.base import GraphCut, Proposal, Request
from loomsc_core.candidates.graphs import DEFAULT_NEIGHBORS, MAX_DEFAULT_NEIGHBORS, GraphFamily
from loomsc_core.candidates.space import SearchSpace
from loomsc_core.config import SearchConfig
from loomsc_core.factorization.views import View
from loomsc_core.samples import Array
from loomsc_core.spectral import cuts

# Neighbors per sample; a tie goes to the first. Pixel features form thin manifolds, which need
# sparse graphs, and other features form clouds, which need dense ones.
_MANIFOLD_GRAPHS, _CLOUD_GRAPHS = (14, 9, 4), (MAX_DEFAULT_NEIGHBORS, DEFAULT_NEIGHBORS, 6)
_LARGE_CLUSTER_SIZE = 200  # The densest manifold graph links smaller clusters to each other.
_EXTRA_MODE_TENTHS = (4, 7, 10)  # Finer cuts use these tenths of the modes beyond k.
# Drafts for many values of k share two eigenvector blocks and a few sets of fragments.
_DRAFT_GRAPHS, _DRAFT_MODES, _DRAFT_FRAGMENTS = (15, 6), (40, 120), (12, 20, 40, 70, 120)
_DRAFT_SPARE_FRAGMENTS = 8


def generate_graph_cuts(space: SearchSpace, request: Request) -> Iterator[Proposal]:
    """Yield the best cut of each graph of each view."""
    k, search = request.n_clusters, request.search
    if request.is_draft:
        yield from _generate_drafts(space, k)
        return
    if search.route not in ("auto", "graph"):  # The constraints then describe the affinity alone.
        search = SearchConfig()
    views = geometries.list_views(space.features, space.views, search, k)
    for index, view in enumerate(views):
        family = get_family(space, view, search)
        counts = _MANIFOLD_GRAPHS if space.features.is_spatial else _CLOUD_GRAPHS
        defaults = [family.limit_neighbors(count, k) for count in counts]
        scoring_graph = family.get_graph(defaults[1])
        if space.features.is_spatial:
            is_large = space.n_rows >= _LARGE_CLUSTER_SIZE * k
            scoring_graph = family.blend_graphs(defaults if is_large else defaults[1:])
        # Beside the other routes, one graph of a second view is enough.
        selected = defaults[1:2] if index and not space.is_graph_only else defaults
        for n_neighbors in dict.fromkeys(
            selected if search.neighbors == "auto" else [search.neighbors]
        ):
            graph = family.get_graph(n_neighbors)
            partitions = [
                cuts.smooth_labels(graph, x, k) for x in _cut_graph(family, n_neighbors, k)
            ]
            scores = [cuts.score_cut(scoring_graph.sum_blocks(labels, k)) for labels in partitions]
            best, variant = int(np.argmax(scores)), f"{view.geometry}, {n_neighbors} neighbors"
            cut = GraphCut(family, n_neighbors, scores[best])
            yield Proposal("graph", variant, partitions[best], cut)
    if geometries.uses_subspace_view(space.features, space.views, search, k):
        yield _cut_subspace_view(space, search, k)


def get_family(space: SearchSpace, view: View, search: SearchConfig) -> GraphFamily:
    """Return the cached graphs of a view of the search rows."""
    n_neighbors = max(MAX_DEFAULT_NEIGHBORS, 0 if search.neighbors == "auto" else search.neighbors)
    return space.memoize(
        (view.geometry, view.width, n_neighbors),
        lambda: GraphFamily(view, space.views.density, n_neighbors, space.context),
    )


def _cut_graph(family: GraphFamily, n_neighbors: int, k: int) -> Iterator[Tensor]:
    """Yield the spectral cut, and finer cuts merged down to k, which repair its mistakes."""
    vectors = family.get_eigenpairs(n_neighbors, family.count_modes(k)).vectors
    yield cuts.discretize_vectors(vectors[:, :k], family.context)
    for n_modes in sorted({k + (vectors.shape[1] - k) * x // 10 for x in _EXTRA_MODE_TENTHS}):
        fragments, links = _fragment_graph(family, n_neighbors, vectors[:, :n_modes])
        orders = (cuts.compute_merge_order(links, x) for x in ("average", "entropy"))
        for groups in dict.fromkeys(tuple(cuts.cut_merge_tree(order, k)) for order in orders):
            yield family.context.to_tensor(np.array(groups))[fragments]


def _fragment_graph(family: GraphFamily, n_neighbors: int, vectors: Tensor) -> tuple[Tensor, Array]:
    fragments, graph = (
        cuts.discretize_vectors(vectors, family.context),
        family.get_graph(n_neighbors),
    )
    return fragments, cuts.compute_fragment_links(graph, fragments, vectors.shape[1], family.rows)


def _generate_drafts(space: SearchSpace, k: int) -> Iterator[Proposal]:
    n_fragments = next((x for x in _DRAFT_FRAGMENTS if x >= k + min(k, _DRAFT_SPARE_FRAGMENTS)), 0)
    if not n_fragments:
        return
    search, context = SearchConfig(geometry="affine"), space.context
    family = get_family(
        space, geometries.list_views(space.features, space.views, search, 1)[0], search
    )
    n_modes = min(next(x for x in _DRAFT_MODES if x >= n_fragments), max(space.n_rows // 3, k))
    for index, count in enumerate(_DRAFT_GRAPHS):
        n_neighbors = min(count, max(3, space.n_rows // 8))
        vectors = family.get_eigenpairs(n_neighbors, n_modes).vectors[:, :n_fragments]

        def build_tree(
            n: int = n_neighbors, block: Tensor = vectors
        ) -> tuple[Tensor, list[tuple[int, int]]]:
            fragments, links = _fragment_graph(family, n, block)
            return fragments, cuts.compute_merge_order(links, "average")

        fragments, order = space.memoize(("fragments", n_neighbors, vectors.shape[1]), build_tree)
        partitions = {"merged": context.to_tensor(cuts.cut_merge_tree(order, k))[fragments]}
        if index == 0:
            partitions["spectral"] = cuts.discretize_vectors(vectors[:, :k], context)
        for name, labels in partitions.items():
            labels = cuts.smooth_labels(family.get_graph(n_neighbors), labels, k)
            yield Proposal("graph", f"{name}, {n_neighbors} neighbors", labels)


def _cut_subspace_view(space: SearchSpace, search: SearchConfig, k: int) -> Proposal:
    """Cut the densest graph of the unwhitened view whose width gives the widest eigengap."""
    counts = _MANIFOLD_GRAPHS if space.features.is_spatial else _CLOUD_GRAPHS
    views = geometries.list_subspace_views(space.views, search, k)
    families = [get_family(space, view, search) for view in views]
    default, n_modes = families[0].limit_neighbors(counts[0], k), families[0].count_modes(k)
    n_neighbors = default if search.neighbors == "auto" else search.neighbors

    def compute_eigengap(family: GraphFamily) -> float:
        laplacian = 1 - family.get_eigenpairs(n_neighbors, n_modes).values[: k + 1]
        return float(laplacian[-1] / (laplacian[k - 1] + 1e-3))

    family = max(families, key=compute_eigengap)
    vectors = family.get_eigenpairs(n_neighbors, n_modes).vectors[:, :k]
    labels = cuts.discretize_vectors(vectors, space.context)
    labels = cuts.smooth_labels(family.get_graph(n_neighbors), labels, k)
    blocks = family.get_graph(family.limit_neighbors(counts[1], k)).sum_blocks(labels, k)
    cut = GraphCut(family, n_neighbors, geometries.SUBSPACE_ADVANTAGE * cuts.score_cut(blocks))
    return Proposal("graph", f"subspace, {n_neighbors} neighbors", labels, cut)
