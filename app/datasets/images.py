"""Converting an image sample for display. The command line uses this too."""

import numpy as np
from PIL import Image

from loomsc_core.samples import Array

_MAX_SIDE_PIXELS = 128


def make_thumbnail(sample: Array) -> Image.Image:
    """Return `sample`, of shape (h, w) or (h, w, c), as a small 8-bit grayscale or RGB image."""
    channels = np.atleast_3d(sample).astype(float)
    pixels = channels[..., :3] if channels.shape[2] in (3, 4) else channels.mean(axis=2)
    # Values can have any range, so each image is scaled to 0-255.
    pixels = (pixels - pixels.min()) * (255 / (np.ptp(pixels) or 1))
    image = Image.fromarray(pixels.round().astype(np.uint8))
    image.thumbnail((_MAX_SIDE_PIXELS, _MAX_SIDE_PIXELS))
    return image
