"""Read and write arrays larger than memory in blocks of rows."""

import io
from collections.abc import Iterable, Iterator
from math import prod
from pathlib import Path

import numpy as np

from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import map_npy
from loomsc_core.readers.errors import make_no_samples_error
from loomsc_core.samples import Array

BLOCK_VALUES = 2**19


def get_block_rows(sample_shape: tuple[int, ...], multiple: int = 1) -> int:
    """Return the number of rows in a block of about BLOCK_VALUES, as a multiple of `multiple`."""
    return max(1, BLOCK_VALUES // (max(1, prod(sample_shape)) * multiple)) * multiple


def iter_slices(shape: tuple[int, ...], multiple: int = 1) -> Iterator[slice]:
    """Yield the row slice of each block of an array."""
    step = get_block_rows(shape[1:], multiple)
    return (slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step))


def iter_blocks(array: Array) -> Iterator[Array]:
    """Yield consecutive blocks of rows, each of about BLOCK_VALUES values."""
    return (np.asarray(array[span]) for span in iter_slices(array.shape))


def downcast_losslessly(block: Array) -> Array:
    """Cast to the first of uint8, float32 and float64 that holds every value exactly."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.dtype(np.uint8), np.dtype(np.float32)):
            for part in (block[:1], block):  # The first row often rules a dtype out.
                cast = part.astype(dtype, copy=False)
                if not np.array_equal(cast, part, equal_nan=dtype.kind == "f"):
                    break
            else:
                return cast
        return block.astype(np.float64, copy=False)


def spool_blocks(context: ReadContext, blocks: Iterable[Array]) -> Array:
    """Concatenate blocks of rows in an npy file, and memory-map it.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    blocks : Iterable[Array]
        Arrays of shape (n_rows, ...), with equal trailing axes.

    Returns
    -------
    memmap
        The concatenation, in the promoted dtype of the blocks.
    """
    path, n_rows = context.create_scratch_path(), 0
    dtype: np.dtype[np.generic] = np.dtype(np.uint8)
    for block in blocks:
        promoted_dtype = np.promote_types(dtype, block.dtype)
        if n_rows and promoted_dtype != dtype:
            path = _promote_file(context, path, promoted_dtype)
        dtype, n_rows = promoted_dtype, n_rows + len(block)
        context.check_shape((n_rows, *block.shape[1:]), dtype.itemsize)
        _append_rows(path, np.ascontiguousarray(block, dtype), n_rows)
    if not n_rows:
        raise make_no_samples_error()
    return map_npy(path)


def _promote_file(context: ReadContext, path: Path, dtype: np.dtype[np.generic]) -> Path:
    promoted = spool_blocks(context, (block.astype(dtype) for block in iter_blocks(map_npy(path))))
    path.unlink()
    assert isinstance(promoted, np.memmap) and promoted.filename
    return Path(promoted.filename)


def _append_rows(path: Path, block: Array, n_rows: int) -> None:
    # NumPy pads the header so that its length stays the same as the first axis grows.
    header = io.BytesIO()
    fields = {"descr": block.dtype.str, "fortran_order": False, "shape": (n_rows, *block.shape[1:])}
    np.lib.format.write_array_header_1_0(header, fields)
    with path.open("r+b" if n_rows > len(block) else "wb") as file:
        file.write(header.getvalue())
        file.seek(0, io.SEEK_END)
        file.write(block.data)
