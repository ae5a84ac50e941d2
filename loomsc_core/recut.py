"""Other labels for a completed fit: another level of its hierarchy, or other cluster numbers."""

from collections.abc import Sequence
from dataclasses import replace

from loomsc_core.assignment.labels import renumber_by_size
from loomsc_core.compute.context import FitContext, FitLog
from loomsc_core.compute.devices import run_with_oom_retry
from loomsc_core.errors import InputError
from loomsc_core.fit_result import FitResult, assess_samples
from loomsc_core.model.scoring import Picks
from loomsc_core.params import Params
from loomsc_core.report import Candidate
from loomsc_core.tree import cut_linkage


def recut_fit(fit: FitResult, n_clusters: int) -> FitResult:
    """Cut the fit's merge tree at another level, without the samples.

    Parameters
    ----------
    fit : FitResult
        A completed or restored fit.
    n_clusters : int
        From 1 to the number of leaves.

    Returns
    -------
    FitResult
        Its clusters are unions or parts of the original ones, and its model predicts them.
    """
    n_leaves, k = len(fit.anchors.centroids), Params.parse({"n_clusters": n_clusters}).n_clusters
    if k == "auto" or k > n_leaves:
        message = f"n_clusters={k} must be a number up to {n_leaves}, the leaves of this hierarchy."
        raise InputError("too_many_clusters", f"{message} Fit again for more.", "n_clusters")
    context, labels = FitContext(fit.factor.device), fit.head_labels
    groups = context.to_tensor(cut_linkage(fit.anchors.children.numpy(force=True), k))
    anchors, picks = replace(fit.anchors, groups=groups), Picks(labels, labels, labels)
    assessment = run_with_oom_retry(
        lambda: assess_samples(anchors, fit.coordinates, picks, context), context.device
    )
    numbering = context.to_tensor(renumber_by_size(fit.row_index.expand(assessment.labels)))
    resolved = fit.model.resolved | {"n_clusters": k}
    model = replace(fit.model, resolved=resolved, numbering=numbering, anchors=anchors)
    record = fit.record.model_copy(
        update={
            "ranked_counts": [],
            "levels": fit.record.levels or [Candidate(n_clusters=fit.n_clusters, score=1)],
        }
    )
    return replace(fit, model=model, assessment=assessment, record=record, log=FitLog())


def renumber_fit(fit: FitResult, new_labels: Sequence[int]) -> FitResult:
    """Give the clusters, in ascending order of their labels, these distinct labels from 0 on."""
    numbering = fit.model.numbering
    numbering = numbering.new_tensor(new_labels)[numbering.argsort().argsort()]
    return replace(fit, model=replace(fit.model, numbering=numbering))
