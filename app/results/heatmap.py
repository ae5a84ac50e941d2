"""Rendering a job's affinity matrix as an image."""

import numpy as np
from PIL import Image

from app.results.files import ResultFiles
from loomsc_core.report import Heatmap

_IMAGE_SIDE_PIXELS = 768
# From zero to maximum affinity: near white, teal, dark blue.
_COLORMAP = [(247, 250, 252), (160, 216, 205), (52, 160, 184), (32, 88, 164), (12, 24, 78)]


def render_heatmap(files: ResultFiles) -> Image.Image:
    """Return the job's stored heat map as an RGB image, upscaled by an integer factor."""
    heatmap = Heatmap.model_validate(files.load_json("heatmap"))
    matrix = np.array(heatmap.matrix).clip(min=0)
    # The square root makes low affinities visible.
    intensity = np.sqrt(matrix / heatmap.color_max)
    stops = np.linspace(0, 1, len(_COLORMAP))
    pixels = np.dstack([np.interp(intensity, stops, values) for values in np.transpose(_COLORMAP)])
    side = len(matrix) * max(1, _IMAGE_SIDE_PIXELS // len(matrix))
    image = Image.fromarray(pixels.round().astype(np.uint8))
    return image.resize((side, side), Image.Resampling.NEAREST)
