"""Steps: small records of tensors, each of which maps a chunk of rows to another."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Any

import torch
from torch import Tensor

from loomsc_core.compute.linalg import compute_inner_products, compute_squared_norms, normalize_rows
from loomsc_core.samples import Array, Samples

_MIN_ROW_SIZE = 2**10  # Elements of working memory per row, however narrow the input.
_AUGMENTATION_GAIN = 0.15  # Small enough to leave distances nearly unchanged.


@dataclass
class Step:
    """A fitted transformation. Fields are tensors, JSON values or steps; see `STEP_TYPES`."""

    def __call__(self, rows: Any) -> Tensor:
        raise NotImplementedError

    def estimate_row_size(self, row_size: int, sample_shape: tuple[int, ...]) -> int:
        """Return the working memory per row, in elements, given that of the preceding steps."""
        return row_size

    def get_column_weights(self) -> Array | None:
        """Return the weight of each input column, if the step weights columns."""
        return None


def estimate_row_size(steps: Sequence[Step], samples: Samples) -> int:
    """Estimate the working memory per row of `samples`, in elements, of a chain of steps."""
    row_size = max(_MIN_ROW_SIZE, int(samples.size) // samples.shape[0])
    for step in steps:
        row_size = step.estimate_row_size(row_size, samples.shape[1:])
    return row_size


def apply_steps(steps: Sequence[Step], rows: Any) -> Tensor:
    """Apply a chain of steps to one chunk of rows."""
    for step in steps:
        rows = step(rows)
    result: Tensor = rows
    return result


@dataclass
class L2Normalizer(Step):
    """Scale each sample to unit length."""

    def __call__(self, rows: Tensor) -> Tensor:
        return normalize_rows(rows.flatten(1)).view(rows.shape)


@dataclass
class Shift(Step):
    """Subtract a center."""

    center: Tensor

    def __call__(self, rows: Tensor) -> Tensor:
        return rows - self.center


@dataclass
class Linear(Step):
    """Apply a linear map."""

    weight: Tensor  # (outputs, inputs)

    def __call__(self, rows: Tensor) -> Tensor:
        return compute_inner_products(rows, self.weight)


@dataclass
class FourierFeatures(Step):
    """Random Fourier features of a Gaussian kernel, which give few columns any rank."""

    frequencies: Tensor
    phases: Tensor

    def __call__(self, rows: Tensor) -> Tensor:
        angles = compute_inner_products(rows, self.frequencies).add_(self.phases).cos_()
        return angles.mul_(sqrt(2 / len(self.phases)))


@dataclass
class StereographicProjection(Step):
    """Inverse stereographic projection, which turns distances into angles."""

    def __call__(self, rows: Tensor) -> Tensor:
        squared_lengths = compute_squared_norms(rows)[:, None].clamp_max(1e30)
        return torch.cat([2 * rows, 1 - squared_lengths], 1) / (1 + squared_lengths)


@dataclass
class FourierAugmentation(FourierFeatures):
    """Append low-amplitude Fourier features, which raise the rank."""

    def __call__(self, rows: Tensor) -> Tensor:
        gain = _AUGMENTATION_GAIN / self.frequencies.norm(dim=1).mean()
        return torch.cat([rows, gain * super().__call__(rows)], 1)
