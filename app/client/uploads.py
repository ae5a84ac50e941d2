"""Files, directories, arrays, data frames, strings and records as request bodies."""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike

from app.client.content import BLOCK_BYTES, Content, FileSegment, Segment
from app.client.directories import encode_directory
from app.client.fields import encode_fields
from app.client.frames import encode_parquet, is_data_frame, resolve_negative_positions
from app.client.records import encode_items
from app.client.views import Dataset
from loomsc_core.errors import InputError
from loomsc_core.samples import Array


class DataFrame(Protocol):
    """A pandas or Polars DataFrame, or an Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type Records = Sequence[Mapping[str, Any]]
type Source = str | os.PathLike[str] | ArrayLike | DataFrame | Sequence[str | None] | Records


def build_data_arguments(data: Dataset | Source, fields: Mapping[str, object]) -> dict[str, Any]:
    """Return the httpx arguments of a request that takes either a dataset_id or a file."""
    if isinstance(data, Dataset):
        return {"params": encode_fields(fields), "json": {"dataset_id": data.id}}
    return build_upload_arguments(data, fields)


def build_upload_arguments(
    source: Source, fields: Mapping[str, object], on_sent: Callable[[float], None] | None = None
) -> dict[str, Any]:
    """Prepare a streaming upload whose Content-Length lets the server reject it early.

    Parameters
    ----------
    source : Source
        The path of a file or a directory, a dense array, a data frame, strings or records.
    fields : Mapping[str, object]
        Parameters and options, sent in the query.
    on_sent : Callable[[float], None], optional
        Called with the fraction of bytes sent.

    Returns
    -------
    dict[str, Any]
        The `params`, `content` and `headers` arguments for httpx.
    """
    if isinstance(source, str | os.PathLike):
        if source == "":  # Path("") is the working directory.
            raise FileNotFoundError("source is an empty string.")
        name, content = _encode_path(Path(source))
    elif is_data_frame(source):
        name, content = "frame.parquet", _wrap_segment(encode_parquet(source))
        fields = resolve_negative_positions(source, fields)
    else:
        name, content = _encode_values(source)
    filename = os.fsencode(name).decode(errors="replace")
    headers = {"Content-Length": str(content.size), "Content-Type": "application/octet-stream"}
    return {
        "params": encode_fields({"filename": filename, **fields}),
        "content": replace(content, on_sent=on_sent),
        "headers": headers,
    }


def _wrap_segment(segment: Segment) -> Content:
    return Content(len(segment), lambda: [segment])


def _encode_path(path: Path) -> tuple[str, Content]:
    if path.is_dir():
        return f"{path.resolve().name}.tar", encode_directory(path)
    return path.name, _wrap_segment(FileSegment(path, path.stat().st_size))


def _encode_values(source: Any) -> tuple[str, Content]:
    items = source
    if not isinstance(source, list | tuple):  # NumPy would pad strings to the longest one.
        source = np.asarray(source)
        items = source.tolist() if source.ndim == 1 and source.dtype.kind in "OUT" else []
    if encoded := encode_items(items):
        return encoded[0], _wrap_segment(encoded[1])
    return "array.npy", _encode_npy(np.asarray(source))


def _encode_npy(array: Array) -> Content:
    if array.dtype.hasobject or array.ndim == 0:
        message = "Send a dense array of numbers, a data frame, strings, records, or a path."
        raise InputError("not_a_number", message)
    header = io.BytesIO()
    npy.write_array_header_1_0(
        header, npy.header_data_from_array_1_0(array) | {"fortran_order": False}
    )
    step = max(1, BLOCK_BYTES // max(1, array[:1].nbytes))

    def list_segments() -> Iterator[Segment]:
        yield header.getvalue()
        for start in range(0, len(array), step):
            yield array[start : start + step].tobytes()

    return Content(header.tell() + array.nbytes, list_segments)
