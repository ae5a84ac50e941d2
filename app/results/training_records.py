"""What a model file records of its fit, so that it predicts without its job. It needs no server."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy
from pydantic import BaseModel, ValidationError
from safetensors import safe_open

from app.results.files import ResultFiles
from loomsc_core.errors import InputError
from loomsc_core.readers import Layout

_METADATA_KEY = "loomsc_training"


class TrainingRecord(BaseModel):
    """How the training file was read, and what its clusters were."""

    layout: Layout | None = None
    names: dict[int, str] = {}  # Without the clusters that have only a default name.
    sizes: dict[int, int] = {}  # With the outliers' label, so the sum is the number of rows.
    outlier_count: int | None = None
    next_label: int = 0  # Above every label of the series of references.


def build_record(
    files: ResultFiles,
    layout: Layout,
    outlier_count: int | None,
    reference: Mapping[str, Any] | None,
) -> TrainingRecord:
    """Describe a fit.

    Parameters
    ----------
    files : ResultFiles
        The fit's result, with its explanations.
    layout : Layout
        How the training file was read.
    outlier_count : int | None
        The summary's `n_outliers`.
    reference : Mapping[str, Any] | None
        The value of `Job.reference`.
    """
    return TrainingRecord(
        layout=layout,
        names=files.load_generated_names(),
        sizes=files.load_sizes(),
        outlier_count=outlier_count,
        next_label=(reference or {}).get("next_label", 0),
    )


def load_record(path: Path) -> TrainingRecord:
    """Return the record of the model file at `path`; an empty one if the file has none."""
    try:
        return TrainingRecord.model_validate_json(_read_metadata(path).get(_METADATA_KEY, "{}"))
    except ValidationError as error:
        message = f"{path} has invalid {_METADATA_KEY} metadata."
        raise InputError("invalid_model", message) from error


def copy_with_record(source: Path, target: Path, record: TrainingRecord) -> None:
    """Write the model file `source` to `target`, with `record` among its metadata."""
    metadata = _read_metadata(source) | {_METADATA_KEY: record.model_dump_json()}
    target.write_bytes(safetensors.numpy.save(safetensors.numpy.load_file(source), metadata))


def _read_metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "np") as file:
        return dict(file.metadata() or {})
