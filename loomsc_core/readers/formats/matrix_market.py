"""Matrix Market files, which scipy parses."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import mminfo, mmread

from loomsc_core.errors import InputError
from loomsc_core.readers.catalog import Entry, read_catalog, to_sparse_dtype
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset
from loomsc_core.samples import Samples

_BLOCK_BYTES = 2**20
_CELL_RANGER_COMMENT = b"\n%metadata_json:"
_BYTES_PER_ENTRY = 16  # scipy returns two int32 coordinates and a 64-bit value.


def read_matrix_market(context: ReadContext) -> Dataset:
    """Read a Matrix Market file. The coordinate format stays sparse."""
    with context.path.open("rb") as file:
        is_cell_ranger = _CELL_RANGER_COMMENT in file.read(_BLOCK_BYTES)
    if is_cell_ranger and context.options.transpose is None:  # It stores cells in columns.
        context.override_option("transpose", True)
    if context.path.parent != context.scratch_directory:
        with context.path.open("rb") as file:
            context.path = context.extract_stream(file)
    return read_catalog(context, [make_matrix_market_entry(context, context.path)])


def _prepare_file(path: Path) -> None:
    """Rewrite or reject what scipy 1.18 misreads.

    It reads the integer 1e+05, which R writes, as 1, and 1,5 as 1. It crashes on a NUL byte, and
    on a last line that ends in a space.
    """
    with path.open("r+b") as file:
        banner = file.readline(_BLOCK_BYTES)
        file.seek(0)
        file.write(banner.replace(b" integer", b" real   "))
        while file.readline(_BLOCK_BYTES).startswith(b"%"):
            continue
        for block in iter(partial(file.read, _BLOCK_BYTES), b""):
            if b"\0" in block or b"," in block:
                message = "The Matrix Market file has a comma or a NUL byte among its numbers."
                raise InputError("broken_file", f"{message} Save it again, with decimal points.")
        file.write(b"\n")


def make_matrix_market_entry(context: ReadContext, path: Path) -> Entry:
    """Return the entry of an uncompressed Matrix Market file in the scratch directory."""
    n_rows, n_columns, n_entries, storage, field, symmetry = mminfo(path)
    is_sparse = storage == "coordinate"

    def load() -> Samples:
        n_copies = 1 if symmetry == "general" else 2
        context.check_memory_limit(n_copies * n_entries * _BYTES_PER_ENTRY)
        _prepare_file(path)
        try:
            matrix = mmread(path, spmatrix=False)
        except (ValueError, OverflowError) as error:  # The message names the line and the cause.
            message = f"The Matrix Market file is invalid. {error!s:.200} Save it again."
            raise InputError("broken_file", message) from error
        if is_sparse:
            matrix.data = to_sparse_dtype(matrix.data)
        return matrix

    dtype = np.dtype(complex if field == "complex" else float)
    return Entry("", (n_rows, n_columns), dtype, load, is_sparse)
