"""Decode one image file to upright pixels of a given shape."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.ImageFile import ImageFile

from loomsc_core.errors import InputError, LimitError, LoomError
from loomsc_core.readers.arrays.spool import downcast_losslessly
from loomsc_core.readers.formats.members import Member
from loomsc_core.readers.messages import format_value
from loomsc_core.samples import Array

_FORMATS = ("PNG", "JPEG", "PPM", "TIFF", "BMP", "WEBP", "GIF")
_ORIENTATION = ExifTags.Base.Orientation
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # As Pillow converts RGB to gray.
_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)  # EXIF orientations that swap height and width.


type PixelRange = tuple[float, float]


@dataclass
class ImageInfo:
    """An image's upright size, color mode and value range."""

    member: Member
    height: int
    width: int
    is_color: bool
    has_frames: bool
    value_range: PixelRange | None  # Set where pixels have more than 8 bits.


@contextmanager
def open_image(member: Member) -> Iterator[ImageFile]:
    """Open an image, and report any failure to decode it with the member's name."""
    try:
        with member.open() as stream, Image.open(stream, formats=_FORMATS) as image:
            yield image
    except (LoomError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        message = f"{format_value(member.name)} has too many pixels to decode. Scale it down."
        raise LimitError("limit_exceeded", message) from error
    except Exception as error:
        message = f"The image {format_value(member.name)} is damaged or truncated. Replace it."
        raise InputError("broken_image", message) from error


def describe_image(member: Member, image: ImageFile) -> ImageInfo:
    """Read an image's header, and its value range if it has more than 8 bits."""
    # getexif decodes a PNG without EXIF in its header; a TIFF already reports its upright size.
    has_exif = "exif" in image.info and image.format != "TIFF"
    is_transposed = has_exif and image.getexif().get(_ORIENTATION) in _TRANSPOSING_ORIENTATIONS
    width, height = image.size[::-1] if is_transposed else image.size
    has_frames = image.format != "MPO" and getattr(image, "is_animated", False)
    value_range = None
    if (pixels := _read_deep_pixels(member, image)) is not None:
        pixels = pixels[..., :-1] if pixels.shape[2] in (2, 4) else pixels
        finite = pixels[np.isfinite(pixels)]
        value_range = float(finite.min(initial=0)), float(finite.max(initial=0))
    is_color = Image.getmodebase(image.mode) != "L"
    return ImageInfo(member, height, width, is_color, has_frames, value_range)


def _read_deep_pixels(member: Member, image: ImageFile) -> Array | None:
    """Return upright pixels of shape (height, width, channels) if deeper than 8 bits."""
    if image.mode.startswith(("I", "F")):
        return np.atleast_3d(np.asarray(ImageOps.exif_transpose(image)))
    # Pillow keeps only the high byte of images with several channels.
    arguments: Any = image.tile[0].args if image.mode in ("RGB", "RGBA") and image.tile else None
    if arguments and image.format == "PPM" and not isinstance(arguments, str):
        if image.tile[0].codec_name != "ppm" or arguments[-1] < 256:
            return None
        with member.open() as stream:
            data = np.frombuffer(stream.read(), ">u2", 3 * prod(image.size), image.tile[0].offset)
        return data.reshape(image.height, image.width, 3)
    tags = getattr(image, "tag_v2", {})
    is_deep_png = image.format == "PNG" and ";16" in str(arguments)
    if not (is_deep_png or (arguments and 16 in tags.get(ExifTags.Base.BitsPerSample, ()))):
        return None
    from imagecodecs import png_decode, tiff_decode

    with member.open() as stream:
        pixels = png_decode(stream.read()) if is_deep_png else tiff_decode(stream.read())
    if tags.get(ExifTags.Base.PlanarConfiguration) != 2:
        pixels = np.moveaxis(pixels, -1, 0)
    channels = list(map(Image.fromarray, pixels))
    for channel in channels:
        channel.getexif()[_ORIENTATION] = image.getexif().get(_ORIENTATION, 1)
    return np.dstack([np.asarray(ImageOps.exif_transpose(channel)) for channel in channels])


def round_pixel_range(low: float, high: float) -> PixelRange:
    """Round the maximum up to 1, or to the largest value of its bit depth."""
    return low, 1 if high <= 1 else 2 ** max(8, int(high).bit_length()) - 1


def decode_image(
    info: ImageInfo, shape: tuple[int, ...], pixel_range: PixelRange | None, keep_depth: bool
) -> Array:
    """Decode an image upright, composited on white, and resized.

    Parameters
    ----------
    info : ImageInfo
        The image.
    shape : tuple[int, ...]
        (height, width) or (height, width, 3).
    pixel_range : PixelRange | None
        The values of black and white in images of more than 8 bits.
    keep_depth : bool
        Whether such images keep fractional values.

    Returns
    -------
    ndarray of shape `shape`
        Values from 0 to 255.
    """
    size, mode = (shape[1], shape[0]), "RGB" if len(shape) == 3 else "L"
    with open_image(info.member) as opened:
        # A model of 8-bit images was trained on the high byte of any deep color image.
        is_deep = info.value_range and (pixel_range or not info.is_color)
        pixels = _read_deep_pixels(info.member, opened) if is_deep else None
        if pixels is None:
            opened.draft(None, (2 * max(size),) * 2)  # A JPEG decodes faster at reduced size.
            image = ImageOps.exif_transpose(opened)
    if pixels is not None and info.value_range:
        low, high = pixel_range or round_pixel_range(*info.value_range)
        scaled = (pixels.astype(np.float64) - low) * 255 / (high - low)
        if pixels.shape[2] in (2, 4):
            scaled = 255 - (255 - scaled[..., :-1]) * (pixels[..., -1:] / np.iinfo(np.uint16).max)
        if mode == "L" and scaled.shape[2] == 3:
            scaled = np.atleast_3d(scaled @ _LUMA_WEIGHTS)
        channels = map(Image.fromarray, np.moveaxis(scaled, -1, 0).astype(np.float32))
        pixels = np.dstack([np.asarray(_resize(channel, size)) for channel in channels])
        pixels = downcast_losslessly(pixels if keep_depth else pixels.round().clip(0, 255))
        return np.broadcast_to(pixels, shape) if mode == "RGB" else pixels[..., 0]
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(_resize(image.convert(mode), size))


def _resize(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    return image.resize(size, Image.Resampling.BILINEAR, reducing_gap=3)
