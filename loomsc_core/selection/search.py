"""The search stage: generate candidates, and select one."""

from dataclasses import replace

import torch
from torch import Tensor

from loomsc_core.candidates.base import Request
from loomsc_core.candidates.quadratic import find_subspaces
from loomsc_core.candidates.registry import generate_proposals
from loomsc_core.candidates.space import SearchSpace
from loomsc_core.compute.context import FitContext
from loomsc_core.config import SearchConfig, make_parameter_error
from loomsc_core.encoders.base import Features
from loomsc_core.factorization.views import ViewFactory
from loomsc_core.report import Candidate, ScoredCandidate
from loomsc_core.selection.cluster_count import list_best_counts, rank_cluster_counts
from loomsc_core.selection.clustering import Clustering
from loomsc_core.selection.criterion import ScoredProposal, score_proposals
from loomsc_core.selection.partition import build_clustering
from loomsc_core.selection.search_rows import prepare_search_rows
from loomsc_core.selection.structure import detect_structure

_FAR_GROUP_MARGIN = 0.15  # Far groups get clusters unless the other rows lose this much score.


def search_clusters(
    features: Features, search: SearchConfig, n_samples: int, context: FitContext
) -> Clustering:
    """Cluster the landmarks.

    Parameters
    ----------
    features : Features
        Features Z of the landmarks.
    search : SearchConfig
        The user's constraints.
    n_samples : int
        Number of input rows, to which `min_cluster_size` refers.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    Clustering
        The quadratic affinity if the data is a union of subspaces, and else the best candidate.
    """
    views = ViewFactory(features.values, context, features.density)
    if subspaces := find_subspaces(features, views, search):
        k, indices = subspaces.n_clusters, torch.arange(len(features.values), device=context.device)
        counts = list_best_counts(subspaces.gaps) if search.n_clusters == "auto" else []
        tried = [
            ScoredCandidate(
                route="quadratic",
                variant=f"width {subspaces.view.width}",
                n_clusters=k,
                score=subspaces.gaps[k],
            )
        ]
        has_structure = subspaces.is_exact or detect_structure(
            prepare_search_rows(features, views, search).space
        )
        return Clustering(
            features,
            indices,
            subspaces.view,
            "quadratic",
            k,
            None,
            has_structure,
            counts,
            (),
            tried,
        )

    rows = prepare_search_rows(features, views, search)
    space, counts, level_labels = rows.space, list_best_counts({1: 1}), list[Tensor]()
    min_size = 0 if search.min_cluster_size == "auto" else search.min_cluster_size
    min_rows = min_size * space.n_rows / n_samples
    if search.n_clusters == "auto" and detect_structure(space):
        counts, level_labels = rank_cluster_counts(space, min_rows)
    counts = [
        Candidate(n_clusters=x.n_clusters + len(rows.far_groups), score=x.score) for x in counts
    ]
    k, counts = (
        (counts[0].n_clusters, counts) if search.n_clusters == "auto" else (search.n_clusters, [])
    )
    if not _prefers_far_groups(space, k, len(rows.far_groups), search):
        rows = replace(rows, far_groups=[])
    scored = _score_candidates(space, k - len(rows.far_groups), search)
    best = _select_proposal(scored, search, min_rows, context)
    return replace(
        build_clustering(features, rows, best, scored, level_labels, search), ranked_counts=counts
    )


def _score_candidates(space: SearchSpace, k: int, search: SearchConfig) -> list[ScoredProposal]:
    return space.memoize(
        ("scored", k),
        lambda: score_proposals(space, generate_proposals(space, Request(k, search)), k),
    )


def _prefers_far_groups(space: SearchSpace, k: int, n_far: int, search: SearchConfig) -> bool:
    """Return whether `n_far` of the k clusters go to the far groups."""
    if not 0 < n_far < k:
        return False
    if not detect_structure(space) or k - n_far == 1:
        return not detect_structure(space)
    fewer, more = (
        max(x.score for x in _score_candidates(space, n, search)) for n in (k - n_far, k)
    )
    return fewer + _FAR_GROUP_MARGIN > more


def _select_proposal(
    scored: list[ScoredProposal], search: SearchConfig, min_size: float, context: FitContext
) -> ScoredProposal:
    """Return the best proposal that meets the user's constraints."""
    eligible = [x for x in scored if search.route in ("auto", x.proposal.route)]
    if not eligible:
        message = f"route={search.route} does not apply to these features; use route=auto."
        raise make_parameter_error("route", message)
    admissible = [x for x in eligible if x.proposal.labels.bincount().min() >= min_size]
    if not admissible:
        message = f"No candidate gives every cluster min_cluster_size={search.min_cluster_size} "
        context.warn("small_cluster", f"{message}samples. Lower that or n_clusters.")
    return max(admissible or eligible, key=lambda x: x.score)
