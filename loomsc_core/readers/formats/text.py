"""Decode a text file, and distinguish JSON from delimited text."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import TextIO

from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.decoding import find_byte_order_mark, resolve_encoding
from loomsc_core.readers.errors import make_format_error
from loomsc_core.readers.formats.registry import import_reader

_BLOCK_BYTES = 2**20
_PREFIX_LENGTH = 4096
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*([\[\]{"]|(-?\d[\d.eE+-]*|null|NaN)\s*[,\]]))')
# JSON after comments or a code fence; the JSON parser then reports the invalid line.
_PREFACED_JSON = re.compile(r'(\s*(//|/\*|#|```).*\n)+\s*(\{\s*"|\[\s*[\[{])')
_CONTROL_BYTES = re.compile(rb"[\0-\x08\x0e-\x19]")


def read_text(context: ReadContext) -> Dataset:
    """Read a file without a binary signature as JSON or delimited text."""
    with open_text(context) as file:
        prefix = file.read(_PREFIX_LENGTH)
        file.seek(0)
        suffixes = PurePosixPath(context.filename.lower()).suffixes
        is_json = _JSON_START.match(prefix) or _PREFACED_JSON.match(prefix)
        if is_json or (_JSON_SUFFIXES & set(suffixes) and re.search(r"[\[{]", prefix)):
            return import_reader("json_files:read_json")(context, file)
        return import_reader("delimited:read_delimited")(context, file)


def open_text(context: ReadContext) -> TextIO:
    """Open `context.path` in its resolved encoding, and reject binary content."""

    def read_blocks() -> Iterator[bytes]:
        with context.path.open("rb") as file:
            yield from iter(partial(file.read, _BLOCK_BYTES), b"")

    prefix = next(read_blocks())[:_PREFIX_LENGTH]
    is_declared = context.options.encoding or find_byte_order_mark(prefix)
    if not is_declared and len(_CONTROL_BYTES.findall(prefix)) > len(prefix) / 20:
        raise make_format_error(
            "in no supported format. Send a table (CSV, xlsx, Parquet, JSON), an array (npy, npz, "
            "safetensors, HDF5, MATLAB, IDX), or a zip or tar of images. "
            "For UTF-16 text without a byte-order mark, pass encoding=utf-16-le"
        )
    encoding = context.reading.encoding = resolve_encoding(context, read_blocks)
    return context.path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding)
