"""The output files of a local fit, written by the server's code."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from app.cli.cluster.schemas import ClusterRequest
from app.cli.paths import EXPORT_FORMATS, infer_format
from app.cli.summaries import FitSummary
from app.datasets.images import make_thumbnail
from app.results.export import stream_export
from app.results.files import ResultFiles
from app.results.label_formats import FORMATS, read_label_rows
from app.results.samples import SampleSource
from app.results.training_records import build_record, copy_with_record
from loomsc_core import readers

if TYPE_CHECKING:
    from loomsc_core.model.model import Model


@dataclass(frozen=True)
class LocalFiles:
    """Writes each output of a local fit on demand."""

    request: ClusterRequest
    fit: FitSummary
    dataset: readers.Dataset
    model: "Model"
    files: ResultFiles
    scratch: Path

    def encode_labels(self, label_format: str, has_details: bool) -> bytes:
        """Return the content of the labels file."""
        names = self.files.load_names() if has_details else None
        _, write = FORMATS[label_format]
        return write(replace(read_label_rows(self.files, slice(None)), cluster_names=names))

    def save_model(self, path: Path) -> None:
        """Write the model, with what `predict` and `--reference` need of this fit."""
        from loomsc_core import persistence

        outlier_count = self.fit.summary.n_outliers
        record = build_record(self.files, self.dataset.layout, outlier_count, self.fit.reference)
        persistence.save_model(self.model, self.scratch / "model")
        copy_with_record(self.scratch / "model", path, record)

    def save_report(self, path: Path) -> None:
        """Write the HTML report."""
        from app.results.report import ReportSubject, render_report  # It imports jinja2.

        fit, reference_name = self.fit, Path(self.request.reference or "").name
        subject = ReportSubject(
            title=_replace_surrogates(self.request.name or self.request.filename),
            summary=fit.summary,
            resolved=fit.resolved,
            warnings=fit.warnings,
            layout=self.dataset.layout,
            finished_at=datetime.now(UTC),
            reference=fit.reference
            and {**fit.reference, "job_id": _replace_surrogates(reference_name)},
        )
        load_thumbnail = None if self._table else self._load_thumbnail
        content = render_report(subject, self.files, SampleSource(self._table), load_thumbnail)
        path.write_text(content, encoding="utf-8")

    def save_export(self, path: Path) -> None:
        """Write the source table with the result's columns, in the format of the suffix."""
        export_format = infer_format(path, EXPORT_FORMATS)
        parts = stream_export(self.files, self._table, self.dataset.layout, export_format)
        with path.open("wb") as file:
            file.writelines(parts)

    @cached_property
    def _table(self) -> readers.SourceTable | None:
        """The source table; None for images."""
        if len(self.dataset.samples.shape) > 2:
            return None
        (directory := self.scratch / "dataset").mkdir()
        self.dataset.save(directory)
        return readers.SourceTable.open(directory)

    def _load_thumbnail(self, row: int) -> Image.Image:
        return make_thumbnail(self.dataset.samples[row])


def _replace_surrogates(name: str) -> str:
    """A file name need not be valid UTF-8."""
    return name.encode(errors="replace").decode()
