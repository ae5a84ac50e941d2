"""Numbering and naming the clusters of a local fit after those of an earlier model file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from app.cli.cluster.schemas import ClusterRequest
from app.cli.model_files import load_model_file
from app.results.references import inherit_generated_names, number_empty_clusters, summarize_match
from loomsc_core import readers
from loomsc_core.comparison import ReferenceMatch, match_to_reference
from loomsc_core.errors import InputError
from loomsc_core.explanations import ClusterExplanation

if TYPE_CHECKING:
    from loomsc_core.fit_result import FitResult

# The reference has its own columns and types.
_FEATURE_OPTIONS = ("columns", "ignore_columns", "column_types", "image_shape")


class LocalReference:
    """Labels the source with the reference model, before the fit so that a mismatch wastes none.

    Parameters
    ----------
    request : ClusterRequest
        Its `reference` is the path of a model file.
    dataset : readers.Dataset
        The source, as it was read for the fit.
    scratch : Path
        A directory for temporary files.
    """

    _match: ReferenceMatch  # Set by `renumber_fit`.

    def __init__(self, request: ClusterRequest, dataset: readers.Dataset, scratch: Path) -> None:
        self._file = load_model_file(Path(request.reference or ""), request.params.device)
        options = request.options.model_copy(update=dict.fromkeys(_FEATURE_OPTIONS))
        (directory := scratch / "reference").mkdir()
        prefix = f"The reference {request.reference} cannot label {request.filename}."
        try:
            _, self._prediction = self._file.predict_file(Path(request.source), options, directory)
        except InputError as error:
            raise InputError("column_mismatch", f"{prefix} {error}", "reference") from error
        if (row_count := len(self._prediction.labels)) != dataset.samples.shape[0]:
            message = f"{prefix} It reads {row_count:,} samples, not {dataset.samples.shape[0]:,}."
            raise InputError("column_mismatch", message, "reference")

    def renumber_fit(self, fit: "FitResult") -> "FitResult":
        """Return `fit` with the reference's numbers for the clusters that continue."""
        from loomsc_core import recut

        record = self._file.record
        self._match = match = match_to_reference(
            fit.build_prediction().labels,
            self._prediction.labels,
            {label: x for label, x in record.sizes.items() if label >= 0} or self._file.labels,
            reference_outlier_scores=self._prediction.outlier_scores,
            next_label=record.next_label,
        )
        labels = sorted(fit.model.numbering.tolist())
        number_empty_clusters(match, labels)
        return recut.renumber_fit(fit, [match.numbering[label] for label in labels])

    def inherit_names(self, explanations: list[ClusterExplanation]) -> None:
        """Give matched clusters their earlier names, and keep all names distinct."""
        inherit_generated_names(explanations, self._match, self._file.record.names)

    def summarize(self) -> dict[str, Any]:
        """Return the equivalent of a job's `reference`."""
        return summarize_match(self._match, "model", self._file.names)
