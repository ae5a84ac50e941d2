"""Compressed streams: gzip, bzip2 and xz."""

import re
from importlib import import_module
from pathlib import Path
from typing import IO

from loomsc_core.readers.context import ReadContext

# The name of the standard library's module: the signature that a stream starts with.
_COMPRESSIONS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh[1-9]1AY", "lzma": rb"\xfd7zXZ"}
_SIGNATURE_BYTES = 8


def detect_compression(prefix: bytes) -> str | None:
    """Return the name of the compression whose signature starts `prefix`, if any."""
    return next((name for name, start in _COMPRESSIONS.items() if re.match(start, prefix)), None)


def extract_decompressed(context: ReadContext, file: IO[bytes]) -> Path:
    """Copy a seekable file, decompressed if it is compressed, to a scratch path."""
    compression = detect_compression(file.read(_SIGNATURE_BYTES))
    file.seek(0)
    if compression is None:
        return context.extract_stream(file)
    with import_module(compression).open(file) as stream:
        return context.extract_stream(stream, file)
