"""Image features from a fixed bank of Gabor filters, which need no training."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.devices import get_chunk_size
from loomsc_core.encoders.base import EncoderInput, FeatureVariant
from loomsc_core.model.steps import Step
from loomsc_core.preprocessing.images import fit_image_resizer

_SIGMAS, _N_ANGLES = (0.8, 1.6), 8  # Two octaves, in pixels of an image 16 to 48 wide.
_RADIUS = 4  # 2.5 times the larger sigma.
_ENERGY_GRID, _EDGE_GRID = 6, 8  # Pooling cells per side; polarity needs finer positions.
_EDGE_WEIGHT = 1.4  # Of edge polarity relative to energy, tuned on the benchmark images.


@dataclass
class GaborFeatures(Step):
    """Oriented energy, edge polarity and color, each pooled on a coarse grid."""

    bank: Tensor  # The even filters, then the odd ones.

    def __call__(self, images: Tensor) -> Tensor:
        gray = images.mean(1, keepdim=True)
        padded = F.pad(gray, (_RADIUS,) * 4, mode="reflect")
        # The responses are large, so each small chunk is pooled before the next is computed.
        chunk_size = get_chunk_size(48 * gray[0].numel(), images.device)
        chunks = padded.tensor_split(-(-len(images) // chunk_size))
        parts = zip(*map(self._pool_responses, chunks), strict=True)
        coarse, fine, edges = map(torch.cat, parts)
        edges = _EDGE_WEIGHT * _normalize_contrast(edges, fine)
        energy = _normalize_contrast(coarse, coarse)
        return torch.cat([energy, edges, _pool_colors(images, gray)], 1)

    def _pool_responses(self, padded: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the energy on both grids, and the edges."""
        responses = F.conv2d(padded, self.bank.to(memory_format=torch.channels_last))
        even, odd = responses.chunk(2, 1)
        # On a CPU the root of an exact zero, as on a black background, is several times slower.
        energy = even.new_full((), 1e-30).addcmul(even, even).addcmul_(odd, odd).sqrt_()
        edges = torch.cat([odd[:, ::2], -odd[:, ::2]], 1).relu_()
        coarse, fine = (_pool_maps(energy, grid) for grid in (_ENERGY_GRID, _EDGE_GRID))
        return coarse, fine, _pool_maps(edges, _EDGE_GRID)


def _build_filter_bank(context: FitContext) -> GaborFeatures:
    row, column = np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 1]
    kernels = []
    for sigma in _SIGMAS:
        for angle in np.arange(_N_ANGLES) * math.pi / _N_ANGLES:
            rotated = (column + 1j * row) * np.exp(-1j * angle) / sigma
            window = np.exp(-(rotated.real**2) / 2 - rotated.imag**2 / 8)
            window *= np.maximum(abs(row), abs(column)) <= 2.5 * sigma
            window /= window.sum()
            kernel = window * np.exp(0.6j * math.pi * rotated.real)
            kernels.append(kernel - window * kernel.sum())
    bank = np.concatenate([np.real(kernels), np.imag(kernels)])[:, None]
    return GaborFeatures(context.to_tensor(bank.astype(np.float32)))


@lru_cache(maxsize=64)
def _build_pooling_weights(side: int, grid: int, device: torch.device) -> Tensor:
    """Return overlapping Gaussian windows (grid, side), for tolerance to small shifts."""
    pixels = (torch.arange(side, device=device) + 0.5) * grid / side
    centers = torch.arange(grid, device=device) + 0.5
    weights = (-2 * (centers[:, None] - pixels) ** 2).softmax(1)
    return weights * (weights > 1e-6)  # Denormal numbers are slow.


def _pool_maps(maps: Tensor, grid: int) -> Tensor:
    n_images, _, height, width = maps.shape
    rows = _build_pooling_weights(height, grid, maps.device) @ maps.permute(0, 2, 3, 1).flatten(2)
    rows = rows.view(n_images, grid, width, -1)
    pooled = _build_pooling_weights(width, grid, maps.device) @ rows
    return pooled.permute(0, 3, 1, 2)


def _normalize_contrast(pooled: Tensor, energy: Tensor) -> Tensor:
    """Divide out part of the local contrast, which lighting changes, and take the square root."""
    local_mean = energy.mean(1, keepdim=True)
    global_mean = local_mean.mean((2, 3), keepdim=True)
    # The epsilon prevents the rounding error of a flat image from being amplified.
    relative = pooled / ((local_mean + 0.3 * global_mean) * global_mean + 1e-8).sqrt()
    return (relative.flatten(1) + 1e-3).sqrt() / math.sqrt(relative[0].numel())


def _pool_colors(images: Tensor, gray: Tensor) -> Tensor:
    """Pool the brightness, and each channel's difference from it."""
    channels = images.shape[1]
    grid = max(1, min(6, math.isqrt(144 // channels)))
    parts = [0.5 * _pool_maps(gray, grid)]
    if channels > 1:
        parts.append(2 * _pool_maps(images - gray, grid) / math.sqrt(channels))
    return torch.cat(parts, 1).flatten(1) / grid


def fit_gabor_steps(
    source: EncoderInput, variant: FeatureVariant, context: FitContext
) -> list[Step]:
    """Fit the chain from images (n, h, w) or (n, h, w, c) to Gabor features (n, d)."""
    return [fit_image_resizer(source.samples, context), _build_filter_bank(context)]
