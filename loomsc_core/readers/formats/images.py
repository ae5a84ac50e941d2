"""Read a set of image files as samples of one size and color mode."""

from collections.abc import Iterator
from itertools import batched
from statistics import median_low

import numpy as np
from PIL import UnidentifiedImageError

from loomsc_core.errors import InputError
from loomsc_core.readers.arrays.shapes import get_expected_shape
from loomsc_core.readers.arrays.spool import get_block_rows, iter_blocks, spool_blocks
from loomsc_core.readers.assembly import assemble_array
from loomsc_core.readers.context import ReadContext, is_disabled
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.errors import make_format_error
from loomsc_core.readers.formats.members import IMAGE_SUFFIXES, Member, get_directory_labels
from loomsc_core.readers.formats.pixels import (
    ImageInfo,
    PixelRange,
    decode_image,
    describe_image,
    open_image,
    round_pixel_range,
)
from loomsc_core.readers.messages import format_list, format_shape, format_value
from loomsc_core.samples import Array

_SHORT_SIDE, _LONG_SIDE = 224, 256  # Pretrained encoders take 224 pixels.


def read_single_image(context: ReadContext) -> Dataset:
    """Read one image as one sample, which requires a reference layout."""
    if not context.reference_layout:
        raise make_format_error("a single image. Send a zip or tar of all the images to cluster")
    return read_images(context, [Member("image.png", lambda: context.path.open("rb"))], False)


def read_images(context: ReadContext, members: list[Member], has_names: bool = True) -> Dataset:
    """Decode images to a common shape and value range.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    members : list[Member]
        The files. Those that are not images, or cannot be decoded, are skipped with a warning.
    has_names : bool
        Whether the members' names become ids.

    Returns
    -------
    Dataset
        Samples of shape (n, h, w) or (n, h, w, 3), labeled by directory.
    """
    options = context.options
    context.reject_options(
        "columns", "ignore_columns", "key", "transpose", reason="the file holds images"
    )
    for option in ("id_column", "label_column"):
        if not is_disabled(getattr(options, option)):
            context.reject_options(option, reason="for an archive it can only be none")
    broken: set[Member] = set()
    infos = _read_image_headers(context, members, broken)
    shape = _resolve_shape(context, infos)
    context.check_shape((len(infos), *shape), 1)
    pixel_range = _resolve_pixel_range(context, infos)
    keep_depth = all(info.value_range for info in infos)
    if context.reference_layout:  # So that an image has the same pixels in any batch.
        keep_depth = context.reference_layout.dtype != "uint8"

    def iter_decoded() -> Iterator[Array]:
        for info in infos:
            try:
                yield decode_image(info, shape, pixel_range, keep_depth)
            except InputError as error:
                if error.code != "broken_image":
                    raise
                broken.add(info.member)
        if broken.issuperset(info.member for info in infos):
            raise _make_broken_error(broken)

    samples = spool_blocks(context, map(np.stack, batched(iter_decoded(), get_block_rows(shape))))
    message = "Skipped, as damaged or truncated: {}. Join labels to the other images by id."
    context.warn("broken_image", message, (format_value(m.name) for m in members if m in broken))
    may_be_gray = samples.ndim == 4 and not get_expected_shape(context)
    if may_be_gray and all((block == block[..., :1]).all() for block in iter_blocks(samples)):
        samples = samples[..., 0]
    names = [info.member.name for info in infos if info.member not in broken]
    ids = names if has_names and not options.id_column else None
    labels = None if options.label_column else get_directory_labels(names)
    context.reading.id_column = "file names" if ids else None
    context.reading.label_column = "folders" if labels else None
    dataset = assemble_array(context, samples, ids, labels)
    dataset.layout.pixel_range = pixel_range
    if broken and dataset.ids is None:  # As for a table's empty rows, indices keep the join.
        images = broken.union(info.member for info in infos)
        dataset.ids = np.flatnonzero([m not in broken for m in members if m in images])
    return dataset


def _make_broken_error(broken: set[Member]) -> InputError:
    names = format_list(sorted(format_value(member.name) for member in broken))
    message = f"Every image is damaged or truncated: {names}. Replace them."
    return InputError("broken_image", message)


def _read_image_headers(
    context: ReadContext, members: list[Member], broken: set[Member]
) -> list[ImageInfo]:
    """Read every header first, so that limits are checked before decoding. Adds to `broken`."""
    infos: list[ImageInfo] = []
    skipped_names = []
    n_pixels = 0
    for member in members:
        try:
            with open_image(member) as image:
                unit = f"pixels in {format_value(member.name)}"
                context.limits.enforce("max_image_pixels", image.width * image.height, unit)
                n_pixels += image.width * image.height
                context.check_compression_ratio(n_pixels)
                infos.append(describe_image(member, image))
        except InputError as error:
            if error.code != "broken_image":
                raise
            is_unidentified = isinstance(error.__cause__, UnidentifiedImageError)
            if member.suffix in IMAGE_SUFFIXES or not is_unidentified:
                broken.add(member)
            else:
                skipped_names.append(format_value(member.name))
        context.check_shape((len(infos),))
    if broken and not infos:
        raise _make_broken_error(broken)
    if not infos:
        message = "The archive holds no PNG, JPEG, PGM, TIFF, BMP, WebP or GIF images, only"
        raise InputError("no_samples", f"{message} {format_list(skipped_names)}.")
    context.warn("files_skipped", "Skipped, as not images that can be read: {}.", skipped_names)
    multiframe_names = (format_value(info.member.name) for info in infos if info.has_frames)
    context.warn("first_frame_only", "Only the first frame was read of {}.", multiframe_names)
    return infos


def _resolve_shape(context: ReadContext, infos: list[ImageInfo]) -> tuple[int, ...]:
    shape = get_expected_shape(context)
    if shape and len(shape) > 1:
        if shape[2:] not in ((), (3,)):
            message = f"Image files have 1 or 3 channels, but the shape is {format_shape(shape)}."
            raise InputError("shape_mismatch", message, "image_shape")
        return shape
    height = median_low(info.height for info in infos)
    width = median_low(info.width for info in infos)
    scale = min(1, max(_SHORT_SIDE / min(height, width), _LONG_SIDE / max(height, width)))
    size = tuple(min(round(side * scale), _LONG_SIDE) for side in (height, width))
    if n_resized := sum((info.height, info.width) != size for info in infos):
        message = f"{n_resized:,} of {len(infos):,} images were resized to {format_shape(size)}"
        context.warn("images_resized", f"{message} pixels. Pass image_shape for another size.")
    return (*size, 3) if any(info.is_color for info in infos) else size


def _resolve_pixel_range(context: ReadContext, infos: list[ImageInfo]) -> PixelRange | None:
    """Return black and white for all deep images. Cameras fill only 10 or 12 of their 16 bits."""
    if context.reference_layout:
        return context.reference_layout.pixel_range
    bounds = [bound for info in infos for bound in info.value_range or ()]
    return round_pixel_range(min(bounds), max(bounds)) if bounds else None
