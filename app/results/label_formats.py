"""Encoding labels as JSON, CSV, npy or Parquet, for the server and the command line."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import orjson

from app.results.files import ResultFiles
from app.results.ids import IdFile, Ids
from app.results.spreadsheets import escape_formulas
from loomsc_core.samples import Array

LabelFormat = Literal["json", "csv", "npy", "parquet"]


@dataclass(frozen=True)
class LabelRows:
    """The results of consecutive samples. Each array has the shape (len(row_range),)."""

    labels: Array
    confidence: Array
    row_range: range
    ids_file: IdFile | None
    warnings: list[dict[str, Any]]
    second_labels: Array | None = None  # Both are None in a result of release 0.1.
    outlier_scores: Array | None = None
    cluster_names: Mapping[int, str] | None = None  # If set, `to_table` adds the detail columns.
    drift: dict[str, Any] | None = None

    def load_ids(self) -> Ids | Array:
        """Return the sample ids, or the row numbers if the dataset has none."""
        if self.ids_file is None:
            return np.arange(self.row_range.start, self.row_range.stop)
        return self.ids_file.read_range(self.row_range)

    def to_table(self) -> Any:
        """Return an Arrow table with `id`, `label`, `confidence` and any detail columns."""
        import pyarrow as pa

        has_strings = self.ids_file is not None and self.ids_file.has_strings()
        ids = pa.array(self.load_ids(), pa.string() if has_strings else pa.int64())
        columns = {"id": ids, "label": self.labels, "confidence": self.confidence}
        if self.cluster_names is not None:
            labels = sorted(self.cluster_names)
            names = pa.array([self.cluster_names[label] for label in labels])
            columns["cluster_name"] = names.take(np.searchsorted(labels, self.labels))
            scores = {"second_label": self.second_labels, "outlier_score": self.outlier_scores}
            columns |= {name: array for name, array in scores.items() if array is not None}
        return pa.table(columns)


def read_label_rows(files: ResultFiles, rows: slice) -> LabelRows:
    """Read the results of the samples in `rows`, and only those, from disk."""
    required = (np.array(files.load_array(name)[rows]) for name in ("labels", "confidence"))
    optional = (files.find_array(name) for name in ("second_labels", "outlier_scores"))
    labels, confidence = required
    second_labels, scores = (None if array is None else np.array(array[rows]) for array in optional)
    row_range = range(files.row_count)[rows]
    return LabelRows(labels, confidence, row_range, files.open_ids(), [], second_labels, scores)


def _write_json(rows: LabelRows) -> bytes:
    content = {
        "labels": rows.labels,
        "confidence": rows.confidence,
        "ids": rows.load_ids(),
        "second_labels": rows.second_labels,
        "outlier_scores": rows.outlier_scores,
    }
    optional = {"warnings": rows.warnings, "drift": rows.drift}
    present = {name: value for name, value in optional.items() if value}
    return orjson.dumps(content | present, option=orjson.OPT_SERIALIZE_NUMPY)


def _write_csv(rows: LabelRows) -> bytes:
    from pyarrow import csv

    table, options = escape_formulas(rows.to_table()), csv.WriteOptions(quoting_header="none")
    return _capture_bytes(lambda output: csv.write_csv(table, output, options))


def _write_npy(rows: LabelRows) -> bytes:
    return _capture_bytes(lambda output: np.save(output, rows.labels))


def _write_parquet(rows: LabelRows) -> bytes:
    from pyarrow import parquet

    return _capture_bytes(lambda output: parquet.write_table(rows.to_table(), output))


def _capture_bytes(write: Callable[[io.BytesIO], object]) -> bytes:
    output = io.BytesIO()
    write(output)
    return output.getvalue()


FORMATS = {
    "json": ("application/json", _write_json),
    "csv": ("text/csv", _write_csv),
    "npy": ("application/octet-stream", _write_npy),
    "parquet": ("application/vnd.apache.parquet", _write_parquet),
}
DOWNLOAD_TYPES = [media_type for name, (media_type, _) in FORMATS.items() if name != "json"]
