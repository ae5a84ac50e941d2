"""The merge tree of a result, and its best levels."""

import numpy as np

from loomsc_core.fit_result import FitResult
from loomsc_core.report import Candidate, Hierarchy, Merge
from loomsc_core.selection.cluster_count import list_best_counts
from loomsc_core.tree import score_gaps

_N_LEVELS, _N_RANKED = 5, 3
_MIN_LEAVES_PER_CLUSTER = 2  # Gaps between the lowest merges are noise.


def describe_hierarchy(fit: FitResult) -> Hierarchy:
    """Return the tree. Its levels are those that the search ranked, then its widest gaps."""
    anchors = fit.anchors
    heights, children = anchors.heights.numpy(force=True), anchors.children.tolist()
    leaves = fit.row_index.expand(fit.assessment.leaves)
    sizes = np.bincount(leaves, minlength=len(heights) + 1).tolist()
    leaf_sizes, merges = sizes.copy(), []
    for (left, right), height in zip(children, heights.tolist(), strict=True):
        sizes.append(sizes[left] + sizes[right])
        merges.append(Merge(children=(left, right), height=height, size=sizes[-1]))

    ranked = fit.record.levels or [Candidate(n_clusters=fit.n_clusters, score=1)]
    scores = {x.n_clusters: x.score for x in ranked[:_N_RANKED] if x.n_clusters <= len(leaf_sizes)}
    gaps = score_gaps(heights)[: len(leaf_sizes) // _MIN_LEAVES_PER_CLUSTER + 1] * min(
        scores.values()
    )
    levels = list_best_counts(
        {k: gap for k, gap in enumerate(gaps.tolist()) if k > 1} | scores, _N_LEVELS
    )
    clusters = anchors.clusters if anchors.groups is None else anchors.groups
    leaf_labels = fit.model.numbering[clusters].tolist()
    return Hierarchy(levels=levels, leaf_sizes=leaf_sizes, leaf_labels=leaf_labels, merges=merges)
