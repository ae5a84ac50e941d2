"""Conversion of images to tensors of a fixed size and intensity range."""

from dataclasses import dataclass
from math import prod

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.devices import to_device
from loomsc_core.model.steps import Step
from loomsc_core.samples import Array

_MIN_SIDE, _MAX_SIDE = 16, 48  # Of the longer side: the range that the Gabor scales suit.
_MAX_INTENSITY = 16  # Relative to a typical peak; bounds the effect of a fill value or hot pixel.
_PEAK_QUANTILE = 0.9  # Of the images' peaks; ignores the few images with a hot pixel.
_MAX_ADJACENT_DIFFERENCE = 0.5  # Mean square, relative to that of distant columns.
_MIN_PIXEL_CORRELATION = 0.1  # Below this, adjacent pixels are effectively independent.
# Of a photograph's shorter side. Smaller gray images are usually aligned crops of faces or objects.
_MIN_COLOR_SIDE, _MIN_GRAY_SIDE = 24, 200
_INSPECTED_IMAGES, _INSPECTED_SIDE = 32, 64
_MIN_TEXTURED_FRACTION = 0.3  # Of adjacent pixels that differ; drawings are mostly flat.
_MIN_DIFFERENCE_GROWTH = 1.3  # From a lag of 1 pixel to 4; noise on a flat drawing has 1.
_MIN_EDGE_RATIO = 1.4  # Of the mean to the median difference; Gaussian textures have 1.18.


@dataclass
class ImageResizer(Step):
    """Convert (n, h, w) or (n, h, w, c) arrays to (n, c, height, width) tensors."""

    height: int
    width: int
    peak: Tensor
    mode: str

    def __call__(self, rows: Array) -> Tensor:
        values = to_device(rows, self.peak.device)
        # Quantizing to 16 bits removes the rounding error that rescaling the input adds.
        images = (values / self.peak.to(values.dtype)).clamp_(-_MAX_INTENSITY, _MAX_INTENSITY)
        images = images.mul_(65535).round_().float().div_(65535)
        images = images.view(*rows.shape[:3], -1).permute(0, 3, 1, 2)
        if images.shape[2:] == (self.height, self.width):
            return images
        return F.interpolate(images, (self.height, self.width), mode=self.mode, antialias=True)

    def estimate_row_size(self, row_size: int, sample_shape: tuple[int, ...]) -> int:
        return max(row_size, 2**12, 4 * prod(sample_shape[2:]) * self.height * self.width)


def fit_image_resizer(
    samples: Array, context: FitContext, size: tuple[int, int] | None = None, mode: str = "bilinear"
) -> ImageResizer:
    """Fit the intensity scale of images.

    Parameters
    ----------
    samples : Array of shape (n, h, w)
        Input samples, one per row.
    context : FitContext
        Device, random streams and progress reporting.
    size : tuple[int, int] | None
        Output height and width; by default, a size that suits the Gabor filters.
    mode : str
        Interpolation mode.

    Returns
    -------
    ImageResizer
        The fitted step.
    """
    height, width = samples.shape[1:3]
    zoom = np.clip(1, _MIN_SIDE / max(height, width), _MAX_SIDE / max(height, width))
    size = size or (max(8, round(height * zoom)), max(8, round(width * zoom)))
    pixels = samples.reshape(len(samples), -1)
    peaks = np.maximum(pixels.max(1).astype(float), -pixels.min(1).astype(float))
    peak = np.quantile(peaks, _PEAK_QUANTILE, method="higher") or peaks.max() or 1.0
    return ImageResizer(*size, context.to_tensor(np.array([peak])), mode)


def has_spatial_correlation(samples: Array) -> bool:
    """Return whether the samples are images whose adjacent pixels correlate."""
    if samples.ndim < 3 or min(samples.shape[1:3]) < 6:
        return False
    images = samples[:: -(-len(samples) // 32)].astype(np.float64)
    peaks = np.abs(images).reshape(len(images), -1).max(1)
    peak = np.quantile(peaks, _PEAK_QUANTILE, method="lower")
    images = images.clip(-peak, peak) / peak if peak else np.sign(images)
    images -= images.mean()
    vertical, horizontal = images[:, 1:] * images[:, :-1], images[:, :, 1:] * images[:, :, :-1]
    covariance = max(abs(vertical.mean()), abs(horizontal.mean()))
    return bool(covariance > _MIN_PIXEL_CORRELATION * (images**2).mean())


def are_photographs(samples: Array) -> bool:
    """Return whether most images are in color or large, and have a natural scene's statistics.

    Parameters
    ----------
    samples : Array of shape (n, h, w) or (n, h, w, c)
        Images.

    Returns
    -------
    bool
        False for small gray images, drawings, and more channels than RGBA.
    """
    side = min(samples.shape[1:3])
    stride = max(1, side // _INSPECTED_SIDE)
    images = samples[:: -(-len(samples) // _INSPECTED_IMAGES), ::stride, ::stride]
    images = images.reshape(*images.shape[:3], -1).astype(np.float64)
    channels = images[..., : 3 if images.shape[3] >= 3 else 1]
    is_color = (channels != channels[..., :1]).any()
    if images.shape[3] > 4 or side < (_MIN_COLOR_SIDE if is_color else _MIN_GRAY_SIDE):
        return False
    return 2 * sum(_is_natural(image.mean(2)) for image in channels) > len(channels)


def _is_natural(gray: Array) -> bool:
    """Return whether an image has shading nearly everywhere, and sparse edges."""
    near, far = (np.abs(gray[:, lag : lag - 5] - gray[:, :-5]) for lag in (1, 4))
    if (is_textured := near > 0).mean() < _MIN_TEXTURED_FRACTION:
        return False
    near, far = near[is_textured], far[is_textured]
    median = np.median(near)
    return bool(
        min(np.median(far) / _MIN_DIFFERENCE_GROWTH, near.mean() / _MIN_EDGE_RATIO) > median
    )


def has_smooth_rows(rows: Array) -> bool:
    """Return whether adjacent columns vary together, as flattened pixels and sampled signals do."""
    rows = rows - rows.mean(0)
    adjacent, distant = (
        np.square(rows - np.roll(rows, lag, 1)).sum() for lag in (1, rows.shape[1] // 3)
    )
    return bool(adjacent < _MAX_ADJACENT_DIFFERENCE * distant)
