"""Validate a file's numbers and convert them to C-ordered uint8, float32 or float64 samples."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from loomsc_core.errors import InputError
from loomsc_core.readers.arrays.shapes import (
    Transform,
    get_expected_shape,
    make_reshaper,
    make_shape_error,
)
from loomsc_core.readers.arrays.spool import downcast_losslessly, iter_blocks, spool_blocks
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import get_backing_file
from loomsc_core.samples import Array, Samples

type Locator = Callable[[int, int], str]  # Formats a row and feature index for a message.


def _make_value_error(context: ReadContext, value: float, location: str) -> InputError:
    if np.isinf(value):
        return InputError("infinite_value", f"{location} is infinite. Correct or remove it.")
    advice = "Fill it in, remove the row, or pass missing=auto or missing=mean."
    if context.get_missing_policy() != "error":
        advice = "So is the rest of that column; exclude it with ignore_columns."
    return InputError("missing_value", f"{location} is missing (empty or NaN). {advice}", "missing")


def _mask_invalid(context: ReadContext, values: Array) -> Array:
    allows_nan = context.get_missing_policy() != "error"
    return np.asarray(np.isinf(values) if allows_nan else ~np.isfinite(values))


def _report_filled(context: ReadContext, n_filled: int) -> None:
    context.reading.n_filled = n_filled
    context.reading.n_missing = context.reading.n_missing or n_filled
    context.filled_indices = np.empty(0, np.intp)  # Stays empty with a reference layout.
    source = " in the training data" if context.reference_layout else ""
    message = f"Missing values were replaced by their column's mean{source}: {n_filled:,} in all."
    context.warn("missing_filled", message)


def _compute_fill_values(
    context: ReadContext, values: Array, select: Transform, locate: Locator, is_filled: Array
) -> Array | None:
    """Validate `values`, and return the means of the features in `is_filled` if they apply here."""
    blocks = map(select, iter_blocks(values))
    if values.dtype.kind != "f" or all(np.isfinite(block).all() for block in blocks):
        return None
    totals: Any = 0.0
    counts: Any = 0
    start = 0
    for block in map(select, iter_blocks(values)):
        rows = block.reshape(len(block), -1)
        if (is_invalid := _mask_invalid(context, rows)).any():
            row, feature = divmod(int(is_invalid.argmax()), rows.shape[1])
            raise _make_value_error(context, rows[row, feature], locate(start + row, feature))
        totals += np.nansum(block.astype(np.float64) / len(values), axis=0)  # Cannot overflow.
        counts += np.count_nonzero(~np.isnan(block), axis=0)
        start += len(block)
    missing_counts = len(values) - counts
    context.reading.n_missing = int(missing_counts.sum())
    if not (n_filled := int((missing_counts * is_filled).sum())):
        return None
    _report_filled(context, n_filled)
    if context.reference_layout:  # The model fills them with its training means.
        return None
    if (is_empty := (counts == 0) & is_filled).any():
        raise _make_value_error(context, np.nan, locate(0, int(is_empty.argmax())))
    return np.asarray(np.where(is_filled, totals * (len(values) / np.maximum(counts, 1)), np.nan))


def convert_dense(
    context: ReadContext,
    values: Array,
    positions: list[int] | None,
    locate: Locator,
    downcast: bool = False,
    has_mean: Array | None = None,
) -> Array:
    """Select, validate, impute, reshape and cast a dense array, block by block.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    values : Array
        Shape (n_samples, ...); may be memory-mapped.
    positions : list[int] | None
        The feature columns of a 2-D array, or None for all values.
    locate : Locator
        Formats a row and feature index as a location in the file.
    downcast : bool
        Whether floats take the smallest lossless dtype, because the file declares none.
    has_mean : Array | None
        The mask of the features that `missing=mean` fills; None for all.

    Returns
    -------
    ndarray of shape (n_samples, *sample_shape)
        Memory-mapped; `values` itself if it is an npy file that needs no conversion.

    Raises
    ------
    InputError
        If a value is infinite or cannot be imputed, or the shape does not match.
    """
    is_complete = positions is None or positions == list(range(values.shape[1]))
    indices = None if is_complete else np.array(positions)
    reference_dtype = context.get_reference("dtype")

    def select(block: Array) -> Array:
        return block if indices is None else block.take(indices, axis=1)

    reshape = make_reshaper(context, values, select)
    is_image = len(get_expected_shape(context) or values.shape[1:]) > 1  # No model skips pixels.
    fills_means = np.array(is_image or context.get_missing_policy() == "mean")
    is_filled = fills_means if has_mean is None else fills_means & has_mean
    means = _compute_fill_values(context, values, select, locate, is_filled)
    is_supported = values.dtype in (np.uint8, np.float32, np.float64)
    is_compatible = not reference_dtype or (reference_dtype == "uint8") == (values.dtype == "uint8")
    is_unchanged = is_complete and reshape is None and means is None
    if is_unchanged and is_supported and is_compatible and get_backing_file(values):
        return values

    def convert_block(block: Array) -> Array:
        block = select(block)
        if means is not None:
            block = np.where(np.isnan(block), means.astype(block.dtype), block)
        block = reshape(block) if reshape else block
        if downcast or values.dtype.kind != "f" or reference_dtype == "uint8":
            block = downcast_losslessly(block)
        else:
            block = block.astype(np.float32 if values.itemsize <= 4 else np.float64, copy=False)
        needs_float = reference_dtype not in (None, "uint8") and block.dtype == np.uint8
        return block.astype(np.float32) if needs_float else block

    if means is not None:
        masks = (np.isnan(select(block)) & is_filled for block in iter_blocks(values))
        context.filled_indices = _spool_indices(context, map(reshape, masks) if reshape else masks)
    return spool_blocks(context, map(convert_block, iter_blocks(values)))


def _spool_indices(context: ReadContext, masks: Iterable[Array]) -> Array:
    """Write the flat indices of the true entries of consecutive blocks to disk, and map them."""
    path, offset = context.create_scratch_path(), 0
    with path.open("wb") as file:
        for mask in masks:
            (np.flatnonzero(mask) + offset).tofile(file)
            offset += mask.size
    return np.memmap(path, np.intp, "r")


def convert_sparse(context: ReadContext, matrix: Samples, locate: Locator) -> Samples:
    """Validate a sparse matrix and impute its missing values in place.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    matrix : Samples
        A canonical CSR array of floats, of shape (n_samples, n_features).
    locate : Locator
        Formats a row and feature index as a location in the file.

    Returns
    -------
    csr_array
        `matrix`, without explicit zeros.
    """
    expected_shape = get_expected_shape(context)
    if expected_shape and len(expected_shape) > 1:
        message = "A sparse matrix cannot be read as images. Save it as a dense array."
        raise InputError("shape_mismatch", message, "image_shape")
    if expected_shape and expected_shape != matrix.shape[1:]:
        raise make_shape_error(context, matrix.shape[1:], expected_shape)

    def check_values(is_invalid: Array) -> None:
        if is_invalid.any():
            entry = int(is_invalid.argmax())
            row = int(np.searchsorted(matrix.indptr, entry, side="right")) - 1
            raise _make_value_error(
                context, matrix.data[entry], locate(row, int(matrix.indices[entry]))
            )

    check_values(_mask_invalid(context, matrix.data))
    if (is_missing := np.isnan(matrix.data)).any():
        _report_filled(context, int(is_missing.sum()))
    if is_missing.any() and not context.reference_layout:
        n_rows, width = matrix.shape
        rows = np.searchsorted(matrix.indptr, np.flatnonzero(is_missing), side="right") - 1
        context.filled_indices = rows * width + matrix.indices[is_missing]
        totals = np.bincount(matrix.indices, np.nan_to_num(matrix.data), width)
        counts = n_rows - np.bincount(matrix.indices[is_missing], minlength=width)
        check_values(is_missing & (counts == 0)[matrix.indices])
        matrix.data[is_missing] = (totals / np.maximum(counts, 1))[matrix.indices[is_missing]]
    matrix.eliminate_zeros()
    context.reading.sparse = True
    return matrix
