"""The number of clusters: the value of k whose best draft partition scores highest."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from loomsc_core.candidates import geometries
from loomsc_core.candidates.base import Request
from loomsc_core.candidates.graph_cuts import get_family
from loomsc_core.candidates.registry import generate_proposals
from loomsc_core.candidates.space import SearchSpace
from loomsc_core.candidates.ward import build_ward_tree
from loomsc_core.compute.linalg import normalize_rows, subsample_rows
from loomsc_core.config import SearchConfig
from loomsc_core.factorization.views import ViewFactory
from loomsc_core.params import MAX_CLUSTERS
from loomsc_core.report import Candidate
from loomsc_core.selection.criterion import ScoredProposal, score_proposals
from loomsc_core.tree import score_gaps

_FIRST_LEVELS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 19, 24, 30)
_LEVEL_RATIO = 1.26  # Between the later levels.
# Finer levels are tried while the evidence stays this near its peak: loosely among the first
# levels, from the seventh on, and strictly among the later ones, which cost more.
_FIRST_TOLERANCE, _MIN_LAST_LEVEL, _EVIDENCE_TOLERANCE = 0.5, 8, 0.1
_MIN_MEAN_SIZE = 5
_MAX_DRAFT_ROWS = 6000  # Of image features and trained codes.
_N_RANKED, _MIN_RANKED_RATIO = 4, 1.3  # Runners-up differ from better counts by this factor.
_SCORE_SCALE = 0.5  # A level that scores this much lower gets the relative score 1/e.
_MAX_SUBSPACES = 24


def rank_cluster_counts(
    space: SearchSpace, min_size: float
) -> tuple[list[Candidate], list[Tensor]]:
    """Score values of k from 2 on.

    Parameters
    ----------
    space : SearchSpace
        The search rows.
    min_size : float
        Fewest search rows in a cluster.

    Returns
    -------
    counts : list of Candidate
        The best values of k, best first; only 1 if no partition is admissible.
    level_labels : list of Tensor
        Partitions of the search rows at those values, where the drafts used these rows.
    """
    if geometries.is_nearly_noiseless(space.features, space.views):
        return list_best_counts(_score_eigengaps(space)), []
    draft_space = _build_draft_space(space) if space.is_graph_only else space
    levels = _score_levels(draft_space, min_size * draft_space.n_rows / space.n_rows)
    if not levels:
        return list_best_counts({1: 1}), []
    counts = list_best_counts({k: np.exp(x.score / _SCORE_SCALE) for k, x in levels.items()})
    has_same_rows = draft_space.n_rows == space.n_rows
    return counts, [levels[x.n_clusters].proposal.labels for x in counts if has_same_rows]


def list_best_counts(scores: dict[int, float], max_counts: int = _N_RANKED) -> list[Candidate]:
    """Return the best distinct values of k, with scores relative to the best."""
    best: list[int] = []
    for k in sorted(scores, key=lambda k: -scores[k]):
        if all(max(k, other) >= _MIN_RANKED_RATIO * min(k, other) for other in best):
            best.append(k)
    top = scores[best[0]]
    return [
        Candidate(n_clusters=k, score=max(0, scores[k] / top) if top > 0 else 1)
        for k in best[:max_counts]
    ]


def _score_levels(space: SearchSpace, min_size: float) -> dict[int, ScoredProposal]:
    """Try a geometric series of k, then refine around the best."""
    max_clusters = min(MAX_CLUSTERS, space.n_rows // 2, max(4, space.n_rows // _MIN_MEAN_SIZE))
    levels: dict[int, ScoredProposal] = {}
    evidence: dict[int, float] = {}

    def score_level(k: int) -> None:
        if k in evidence or not 2 <= k <= max_clusters:
            return
        scored = score_proposals(
            space, generate_proposals(space, Request(k, SearchConfig(), True)), k
        )
        evidence[k] = max(x.evidence for x in scored)
        if admissible := [x for x in scored if x.proposal.labels.bincount().min() >= min_size]:
            levels[k] = max(admissible, key=lambda x: x.score)

    def find_widest_gap(low: int, high: int) -> int:
        gaps = score_gaps(build_ward_tree(space, "exact", space.exact_points, high)[1][:, 2])
        return low + int(np.r_[gaps[low : high + 1], 0].argmax())

    score_level(find_widest_gap(_FIRST_LEVELS[-5], _FIRST_LEVELS[-1]))
    for k in _FIRST_LEVELS:
        score_level(k)
        if (
            evidence.get(k, -np.inf)
            < max(evidence.get(x, -np.inf) for x in range(k + 1)) - _FIRST_TOLERANCE
            and k >= _MIN_LAST_LEVEL
        ):
            break
    while (
        _FIRST_LEVELS[-1] <= k < max_clusters
        and evidence[k] >= max(evidence.values()) - _EVIDENCE_TOLERANCE
    ):
        k = min(round(k * _LEVEL_RATIO), max_clusters)
        score_level(k)
    for _ in range(2 if levels else 0):
        best = max(levels, key=lambda k: levels[k].score)
        low = max((k for k in evidence if k < best), default=best)
        high = min((k for k in evidence if k > best), default=best)
        for k in (find_widest_gap(low, high), (low + best) // 2, (best + high + 1) // 2):
            score_level(k)
    return levels


def _build_draft_space(space: SearchSpace) -> SearchSpace:
    """Treat the first view's rows as embeddings, on which every generator works."""
    view = geometries.list_views(space.features, space.views, SearchConfig(), 1)[0]
    values = normalize_rows(subsample_rows(view.rows, _MAX_DRAFT_ROWS))
    density = values.new_ones(len(values))
    features = replace(
        space.features,
        values=values,
        density=density,
        is_spatial=False,
        is_embedding=True,
        is_one_hot=None,
    )
    return SearchSpace(features, ViewFactory(values, space.context), values[0] * 0, False)


def _score_eigengaps(space: SearchSpace) -> dict[int, float]:
    """Score k for nearly noiseless data by the widest relative eigengap of any view."""
    search, ratios = SearchConfig(), []
    views = geometries.list_subspace_views(space.views, search, 3)
    views += geometries.list_views(space.features, space.views, SearchConfig(geometry="affine"), 3)
    n_neighbors, n_modes = (
        min(24, max(6, space.n_rows // 25)),
        min(_MAX_SUBSPACES, space.n_rows // 5),
    )
    for view in views:
        values = get_family(space, view, search).get_eigenpairs(n_neighbors, n_modes).values
        laplacian = (1 - values[1:]).numpy(force=True).clip(0) + 1e-3
        ratios.append(
            laplacian[1:] / laplacian[:-1] / (geometries.SUBSPACE_ADVANTAGE if view.signed else 1)
        )
    return dict(enumerate(np.max(ratios, 0).tolist(), start=2))
