"""Detect a file's format from its signature, and call that format's reader."""

import re
from itertools import takewhile

from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.decoding import find_byte_order_mark
from loomsc_core.readers.errors import make_format_error, make_no_samples_error, make_pickle_error
from loomsc_core.readers.formats.compression import detect_compression, extract_decompressed
from loomsc_core.readers.formats.registry import (
    FILE_FORMATS,
    TEXT_FORMATS,
    import_predicate,
    import_reader,
)

_MAX_NESTING_DEPTH = 3  # As in a gzipped table inside a zip.
_HEAD_BYTES, _HEAD_LINES = 2**18, 200  # Enough for several long documents or vectors.

# Signature: a description of the format, and the remedy.
_UNSUPPORTED = {
    rb"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected Office file. Save it as xlsx",
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": "a 7z, rar or zstd archive. Pack it as zip or gzip",
    rb"%PDF-": "a PDF. Export its table as CSV",
    rb"FEA1\0": "a Feather version 1 file. Save it as version 2, or as Parquet",
    rb"SQLite format": "an SQLite database. Export one table as CSV",
    rb"[-+]?\d+( [1-9]\d*:[-\d.e]+){3}": "in LIBSVM format. Save it with scipy.sparse.save_npz",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page or XML. Send the data file itself",
}


def detect_and_read(context: ReadContext) -> Dataset:
    """Decompress or extract the file until a format's reader returns a dataset.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.

    Returns
    -------
    Dataset
        The content of the innermost file.

    Raises
    ------
    InputError
        If the format is unsupported, or archives are nested too deeply.
    """
    for _ in range(_MAX_NESTING_DEPTH + 1):
        if dataset := _read_or_unwrap(context):
            return dataset
    raise make_format_error(f"nested in more than {_MAX_NESTING_DEPTH} archives. Extract it")


def _read_or_unwrap(context: ReadContext) -> Dataset | None:
    """Return the dataset, or None after replacing `context.path` by the extracted content."""
    if context.path.is_dir():
        context.reading.format = "directory"
        return import_reader("archives:read_directory")(context)
    with context.path.open("rb") as file:
        prefix = file.read(4096)
    if not prefix:
        raise make_no_samples_error()

    def matches_signature(signature: bytes) -> bool:
        return re.match(signature, prefix, re.DOTALL) is not None

    if compression := detect_compression(prefix):
        context.reading.format = context.reading.compression = compression
        with context.path.open("rb") as file:
            context.path = extract_decompressed(context, file)
        return None
    for signature, description in _UNSUPPORTED.items():
        if matches_signature(signature):
            raise make_format_error(description)
    name = next(
        name for name, (signature, _) in FILE_FORMATS.items() if matches_signature(signature)
    )
    if name == "text" and matches_signature(rb"\x80[\x02-\x05]|\(lp0\n|\(dp0\n|cnumpy\."):
        raise make_pickle_error()
    target = FILE_FORMATS[name][1]
    if name == "text" and (lines := _read_head_lines(context)):
        for text_name, (predicate, text_target) in TEXT_FORMATS.items():
            if import_predicate(predicate)(context, lines):
                name, target = text_name, text_target
                break
    context.reading.format = name
    return import_reader(target)(context)


def _read_head_lines(context: ReadContext) -> list[str]:
    """Return the first lines that are not blank. The format's reader verifies the encoding."""
    with context.path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    encoding = find_byte_order_mark(head) or context.options.encoding or "utf-8"
    text = head.decode(encoding, "replace")
    lines = re.split(r"[\r\n]+", text.removeprefix("\ufeff"))
    if len(head) == _HEAD_BYTES and len(lines) > 1:
        lines.pop()  # It is incomplete.
    filled_lines = list(filter(str.strip, lines))
    n_comments = sum(1 for _ in takewhile(lambda line: line[0] == "%", filled_lines))  # As in ARFF.
    return filled_lines[: n_comments + _HEAD_LINES]
