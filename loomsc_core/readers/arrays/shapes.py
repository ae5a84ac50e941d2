"""Normalize the shape of samples, so that images are (n, h, w) or (n, h, w, c)."""

from collections.abc import Callable
from math import prod

import numpy as np

from loomsc_core.errors import InputError
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.messages import format_shape
from loomsc_core.readers.schema import ImageOrder
from loomsc_core.samples import Array

type Transform = Callable[[Array], Array]

_PROBED_IMAGES = 64
_VARIATION_MARGIN = 1.1  # The default order is kept unless its total variation is larger by this.


def _is_channels_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[0] in (1, 3) and shape[2] > 4


def normalize_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return an image shape with channels last, and no axis for a single channel."""
    if _is_channels_first(shape):
        shape = (*shape[1:], shape[0])
    return shape[:2] if shape[2:] == (1,) else shape


def normalize_axes(array: Array) -> Array:
    """Return a view with channels last, and no sample axes of length 1."""
    if _is_channels_first(array.shape[1:]):
        array = np.moveaxis(array, 1, -1)
    while array.ndim > 2 and 1 in array.shape[1:]:
        array = array.squeeze(array.shape.index(1, 1))
    return array


def _unflatten(rows: Array, shape: tuple[int, ...], order: ImageOrder) -> Array:
    if order == "column":
        return rows.reshape(-1, *shape[::-1]).transpose(0, *range(len(shape), 0, -1))
    if order == "planar" and len(shape) == 3:
        return np.moveaxis(rows.reshape(-1, shape[2], *shape[:2]), 1, -1)
    return rows.reshape(-1, *shape)


def _detect_image_order(context: ReadContext, rows: Array, shape: tuple[int, ...]) -> ImageOrder:
    """Return the format's default order, unless another gives clearly smoother images."""
    orders: list[ImageOrder] = ["row", "planar", "column"]
    if context.reading.format.startswith("mat"):
        orders = ["column", "row", "planar"]
    if _is_channels_first(context.options.image_shape or ()):
        orders = ["planar", "row", "column"]
    rows = np.nan_to_num(rows.astype(np.float64))

    def compute_total_variation(order: ImageOrder) -> float:
        images = _unflatten(rows, shape, order)
        return float(sum(np.abs(np.diff(images, axis=axis)).sum() for axis in (1, 2)))

    scores = {order: compute_total_variation(order) for order in orders}
    threshold = _VARIATION_MARGIN * min(scores.values())
    return next(order for order in orders if not scores[order] > threshold)


def get_expected_shape(context: ReadContext) -> tuple[int, ...] | None:
    """Return the sample shape set by the reference layout or `image_shape`, if any."""
    if context.reference_layout:
        return context.reference_layout.sample_shape
    return normalize_shape(context.options.image_shape) if context.options.image_shape else None


def make_shape_error(
    context: ReadContext, shape: tuple[int, ...], expected: tuple[int, ...]
) -> InputError:
    prefix, text = f"The file's samples have {format_shape(shape)} values", format_shape(expected)
    if context.reference_layout:
        message = f"{prefix}; the model was fitted on {text}. Send samples of that shape."
        return InputError("shape_mismatch", message)
    message = f"{prefix}, but image_shape={text} takes {prod(expected):,}. Correct it, or exclude"
    return InputError("shape_mismatch", f"{message} columns with ignore_columns.", "image_shape")


def make_reshaper(context: ReadContext, values: Array, select: Transform) -> Transform | None:
    """Return the function that gives a selected block the expected shape; None if it has it."""
    probe = select(values[:: max(1, len(values) // _PROBED_IMAGES)][:_PROBED_IMAGES])
    shape, expected_shape = probe.shape[1:], get_expected_shape(context)
    if expected_shape is None or expected_shape == shape:
        return None
    if prod(expected_shape) != prod(shape) or min(len(shape), len(expected_shape)) > 1:
        raise make_shape_error(context, shape, expected_shape)
    if len(expected_shape) == 1:
        return lambda block: block.reshape(len(block), -1)
    order = context.get_option("image_order") or _detect_image_order(context, probe, expected_shape)
    context.reading.image_order = order
    return lambda block: _unflatten(block, expected_shape, order)
