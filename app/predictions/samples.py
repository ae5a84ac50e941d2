"""The `samples` of a JSON request, written to a file for the worker.

A child process imports this, so it avoids `app.errors` and FastAPI.
"""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from types import NoneType
from typing import Any, Literal

import numpy as np
import orjson

from app.storage.filenames import UPLOAD_FILE
from loomsc_core.errors import InputError
from loomsc_core.samples import Array

# A key in a prediction's `options`, which marks its upload as input for `convert_to_records`.
CELLS_OPTION = "is_cells"
ARRAY_OPTION = "is_array"  # Marks it as an npy array that bypasses the readers.


@dataclass(frozen=True)
class SamplesFile:
    """A reference to the extracted samples of a JSON request."""

    path: Path
    kind: Literal["array", "records", "cells"]  # An npy array; JSON objects; other JSON with text.
    first_null_index: int | None = None  # The index of the first sample that contains a null.


def extract_samples(fields: dict[str, Any], output_directory: Path) -> None:
    """Replace `fields["samples"]`, if it is still parsed JSON, by a SamplesFile."""
    samples = fields.get("samples")
    if samples is None or isinstance(samples, SamplesFile):
        return
    path = output_directory / UPLOAD_FILE
    is_list = isinstance(samples, list) and len(samples) > 0
    has_records = is_list and isinstance(samples[0], dict)
    if has_records or (is_list and _has_text(samples)):
        try:
            path.write_bytes(orjson.dumps(samples))
        except orjson.JSONEncodeError as error:
            raise _make_error("is nested too deeply") from error
        fields["samples"] = SamplesFile(path, "records" if has_records else "cells")
        return
    array = _convert_to_array(samples)
    with path.open("wb") as file:
        np.save(file, array)
    has_null = np.isnan(array).reshape(len(array), -1).any(axis=1)
    first_null_index = int(has_null.argmax()) if has_null.any() else None
    fields["samples"] = SamplesFile(path, "array", first_null_index)


def convert_to_records(samples: list[Any], columns: list[str] | None) -> list[dict[str, Any]]:
    """Name the values of texts, or of rows that hold text, after the job's `columns`."""
    if columns is None:
        raise _make_error("holds text, but the job clustered only numbers")
    rows = [sample if isinstance(sample, list) else [sample] for sample in samples]
    for index, row in enumerate(rows):
        if len(row) != len(columns):
            message = f"samples[{index}] has {len(row)} values, but the job clustered "
            message += f"{len(columns)} columns. Send records that name the columns."
            raise InputError("wrong_shape", message, "samples")
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _has_text(samples: list[Any]) -> bool:
    rows = (sample if isinstance(sample, list) else [sample] for sample in samples)
    return str in set(map(type, chain.from_iterable(rows)))


def _convert_to_array(samples: object) -> Array:
    """Convert nested lists of numbers, with NaN for null."""
    try:
        # As objects first: one long string would otherwise set the item size of every element.
        values = np.array(samples, dtype=object)
    except ValueError as error:
        raise _make_error("holds samples of different lengths") from error
    value_types = set(map(type, values.ravel()))
    if list in value_types:
        raise _make_error("holds samples of different lengths")
    if values.ndim < 2 or values.size == 0:
        raise _make_error("must be a list of samples, as in [[1, 2], [3, 4]]")
    if not value_types <= {bool, int, float, NoneType}:
        raise _make_error("may hold only numbers, text and null")
    return values.astype(np.float64) if value_types & {float, NoneType} else np.array(samples)


def _make_error(reason: str) -> InputError:
    return InputError("invalid_request", f"samples {reason}.", "samples")
