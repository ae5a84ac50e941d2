"""Faster implementations of the three operations that dominate a training step."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from loomsc_core.compute import linalg
from loomsc_core.compute.devices import select_training_dtype


class _Linear(torch.autograd.Function):
    """A dense layer in the precision of its input, with gradients in the training precision."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(rows, weight)
        return linalg.compute_inner_products(rows, weight.to(rows.dtype), bias.to(rows.dtype))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        dtype = select_training_dtype(gradient)
        rows, weight, rounded = (x.to(dtype) for x in (*context.saved_tensors, gradient))
        needs_rows = context.needs_input_grad[0]
        row_gradient = linalg.compute_inner_products(rounded, weight.T) if needs_rows else None
        return row_gradient, linalg.compute_cross_products(rounded, rows), gradient.sum(0)


class _SquaredError(torch.autograd.Function):
    """A summed `mse_loss` in half the passes over memory, in the precision of `outputs`."""

    @staticmethod
    def forward(context: Any, outputs: Tensor, targets: Tensor) -> Tensor:
        context.difference = outputs - targets.to(outputs.dtype)
        return linalg.compute_squared_norms(context.difference.flatten(1).float()).sum()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.difference.mul_(2 * gradient), None


apply_linear: Callable[[Tensor, Tensor, Tensor], Tensor] = _Linear.apply
sum_squared_error: Callable[[Tensor, Tensor], Tensor] = _SquaredError.apply


def upsample_convolve(maps: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Compute a stride-2 transposed convolution as a plain one, faster for few channels.

    Parameters
    ----------
    maps : Tensor of shape (n, h, w, channels)
        Each position holds one pixel for a 3×3 kernel, or 2×2 pixels for a 5×5 kernel.
    weight : Tensor of shape (inputs, outputs, side, side)
        Kernel.
    bias : Tensor of shape (outputs,)
        Bias.

    Returns
    -------
    Tensor of shape (n, h, w, channels)
        Each position holds a block of pixels of twice the input's side.
    """
    side = weight.shape[-1]
    block = side // 2
    n_before = block - 1  # Preceding positions that contribute; one following one always does.
    lengths = (2 * block, block, n_before + 2, side)
    outputs, inputs, shifts, taps = (torch.arange(n, device=maps.device) for n in lengths)
    sources = inputs[:, None] + block * (shifts - n_before)
    tap_mask = ((outputs[:, None, None] - 2 * sources + side // 2)[..., None] == taps).float()
    kernel = torch.einsum("iokl,padk,qbel->pqodeabi", weight, tap_mask, tap_mask)
    kernel = kernel.flatten(5).flatten(0, 2).permute(0, 3, 1, 2).to(maps.dtype)
    padded = maps if n_before else F.pad(maps, (0, 0, 0, 1, 0, 1))
    bias = bias.repeat(4 * block**2).to(maps.dtype)
    return F.conv2d(padded.permute(0, 3, 1, 2), kernel, bias, padding=n_before).permute(0, 2, 3, 1)
