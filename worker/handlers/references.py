"""Numbering and naming a job's clusters after those of its reference job."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from app.db.models import Job
from app.errors import ServiceError
from app.results.files import ResultFiles
from app.results.references import inherit_generated_names, number_empty_clusters, summarize_match
from app.results.service import make_dataset_deleted_error, open_result
from loomsc_core import readers
from loomsc_core.comparison import ReferenceMatch, match_ids, match_to_reference
from loomsc_core.errors import LoomError
from loomsc_core.explanations import ClusterExplanation
from loomsc_core.samples import Array
from worker.attempt import Attempt
from worker.handlers.inference import conform_dataset, predict_samples
from worker.handlers.job_inputs import JobInput, get_related_job

# The reference's model labels a sample of the rows, which gives overlaps to within a few percent.
_MAX_PREDICTED_ROWS = 5000
_MIN_ROWS_PER_CLUSTER = 30


@dataclass(frozen=True)
class _ReferenceLabels:
    """The reference's labels for the new job's samples at `indices`."""

    method: str
    indices: Array
    labels: Array
    outlier_scores: Array | None = None


@dataclass(frozen=True)
class MatchedReference:
    """How a job's clusters correspond to those of the reference `job`."""

    job: Job
    files: ResultFiles
    match: ReferenceMatch
    method: str

    def inherit_names(self, explanations: list[ClusterExplanation]) -> dict[str, str]:
        """Give unchanged clusters their earlier generated names; return the custom names to keep.

        A shifted cluster keeps only a custom name, since the generated one may now be untrue.
        """
        inherit_generated_names(explanations, self.match, self.files.load_generated_names())
        statuses = {cluster.label: cluster.status for cluster in self.match.clusters}
        custom_names = self.files.custom_names.items()
        return {key: x for key, x in custom_names if statuses.get(int(key), "gone") != "gone"}

    def summarize(self) -> dict[str, Any]:
        """Return the value of `Job.reference`. A cluster's `name` is the one in the reference."""
        summary = summarize_match(self.match, self.method, self.files.load_names())
        return {"job_id": self.job.id} | summary


class ReferenceMatcher:
    """Labels a job's samples as its reference would.

    Parameters
    ----------
    attempt : Attempt
        The running attempt, which holds the new job.
    reference : Job
        The reference job.
    job_input : JobInput | None
        The new job's samples; None for a recut whose dataset was deleted.
    rows : Array | None
        The dataset's rows that the new job clusters; None for all.
    scratch : Path
        A directory for temporary files.

    Raises
    ------
    ServiceError
        If the samples cannot be related to the reference, so that no fit is wasted.
    """

    def __init__(
        self,
        attempt: Attempt,
        reference: Job,
        job_input: JobInput | None,
        rows: Array | None,
        scratch: Path,
    ) -> None:
        self._attempt, self._reference, self._scratch = attempt, reference, scratch
        self._input, self._files = job_input, open_result(attempt.context, reference)
        self._stored_labels = None
        if reference.dataset_id == attempt.task.dataset_id:
            self._stored_labels = self._join_by_row(rows)
        if self._stored_labels is not None:
            return
        if job_input is None:
            raise make_dataset_deleted_error()
        try:
            self._predict_labels(np.arange(1))
        except LoomError as error:
            self._stored_labels = self._join_by_id(job_input)
            if self._stored_labels is None:
                message = "reference_job_id: that job shares no ids with these samples, and its "
                message += f"model cannot label them. {error.message}"
                raise ServiceError("column_mismatch", message, "reference_job_id") from error

    def match_labels(self, labels: Array, cluster_labels: list[int]) -> MatchedReference:
        """Match the new job's `labels` (n_samples,), and number each of its `cluster_labels`."""
        known = self._stored_labels or self._predict_labels(_sample_indices(labels))
        reference_labels, is_labeled = np.full(len(labels), -1), np.zeros(len(labels), bool)
        reference_labels[known.indices], is_labeled[known.indices] = known.labels, True
        scores = np.full(len(labels), np.nan, np.float32)
        if known.outlier_scores is not None:
            scores[known.indices] = known.outlier_scores
        match = match_to_reference(
            labels,
            reference_labels,
            {cluster.label: cluster.size for cluster in self._files.load_clusters()},
            reference_outlier_scores=scores,
            is_labeled=is_labeled,
            next_label=(self._reference.reference or {}).get("next_label", 0),
        )
        number_empty_clusters(match, cluster_labels)
        return MatchedReference(self._reference, self._files, match, known.method)

    def _join_by_row(self, rows: Array | None) -> _ReferenceLabels | None:
        labels, reference_rows = self._files.load_array("labels"), self._files.find_dataset_rows()
        if reference_rows is None:
            labels = labels if rows is None else labels[rows]
            return _ReferenceLabels("row", np.arange(len(labels)), labels)
        if rows is None:
            return _ReferenceLabels("row", reference_rows, labels)
        _, indices, other = np.intersect1d(rows, reference_rows, True, return_indices=True)
        return _ReferenceLabels("row", indices, labels[other]) if len(indices) else None

    def _join_by_id(self, job_input: JobInput) -> _ReferenceLabels | None:
        """Row numbers identify nothing across files, so only ids from a column are joined."""
        ids, id_file = job_input.dataset.ids, self._files.open_ids()
        if ids is None or ids.dtype.kind == "i" or id_file is None or not id_file.has_strings():
            return None
        pairs = match_ids(ids.tolist(), readers.load_ids(id_file.path).tolist())
        labels = self._files.load_array("labels")[pairs.other_indices]
        return _ReferenceLabels("id", pairs.indices, labels) if len(labels) else None

    def _predict_labels(self, indices: Array) -> _ReferenceLabels:
        assert self._input
        rows = indices if self._input.rows is None else self._input.rows[indices]
        attempt, job = self._attempt, self._reference
        samples = conform_dataset(attempt, self._input, job, self._scratch, rows)
        prediction = predict_samples(attempt, job, samples)
        return _ReferenceLabels("model", indices, prediction.labels, prediction.outlier_scores)


def create_matcher(
    attempt: Attempt, job: Job, job_input: JobInput | None, rows: Array | None, scratch: Path
) -> ReferenceMatcher | None:
    """Return the `ReferenceMatcher` of `job`, or None if it has no reference."""
    if job.reference_job_id is None:
        return None
    reference = get_related_job(attempt, job.reference_job_id)
    return ReferenceMatcher(attempt, reference, job_input, rows, scratch)


def _sample_indices(labels: Array) -> Array:
    """Return a uniform sample, ascending, to which small clusters add a few more rows."""
    order = np.random.default_rng(0).permutation(len(labels))
    by_cluster = order[np.argsort(labels[order], kind="stable")]
    sorted_labels = labels[by_cluster]
    ranks = np.arange(len(labels)) - np.searchsorted(sorted_labels, sorted_labels)
    return np.union1d(order[:_MAX_PREDICTED_ROWS], by_cluster[ranks < _MIN_ROWS_PER_CLUSTER])
