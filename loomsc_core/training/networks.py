"""The auto-encoders of eq. 12. An encoder consists of steps, so a model stores it unchanged."""

import itertools
import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.devices import select_training_dtype
from loomsc_core.model.steps import Step, apply_steps
from loomsc_core.training.operations import apply_linear, sum_squared_error, upsample_convolve
from loomsc_core.validation import CONV_SIDE

_CONV_LAYERS = ((10, 5), (20, 3), (30, 3))  # Section IV: output channels and kernel side.
_CODE_SIDE = CONV_SIDE // 2 ** len(_CONV_LAYERS)


@dataclass
class Dense(Step):
    """A fully connected layer."""

    weight: Tensor
    bias: Tensor
    relu: bool

    def __call__(self, rows: Tensor) -> Tensor:
        result = apply_linear(rows, self.weight, self.bias)
        return result.relu() if self.relu else result


@dataclass
class Conv(Step):
    """A stride-2 convolution with ReLU. The last layer also flattens its output."""

    weight: Tensor
    bias: Tensor
    flatten: bool

    def __call__(self, images: Tensor) -> Tensor:
        weight = self.weight.to(memory_format=torch.channels_last)
        maps = F.conv2d(images, weight, self.bias, 2, weight.shape[-1] // 2).relu_()
        return maps.permute(0, 2, 3, 1).flatten(1) if self.flatten else maps


class AutoEncoder:
    """An encoder, a decoder and their trainable parameters."""

    encoder: list[Step]
    parameters: list[Tensor]
    latent_size: int
    activation_size: int  # Approximate elements per sample.

    def encode(self, inputs: Tensor) -> Tensor:
        """Return the codes Z (n, latent_size)."""
        return apply_steps(self.encoder, inputs)

    def compute_reconstruction_error(self, codes: Tensor, inputs: Tensor) -> Tensor:
        """Return ‖X − D(Z)‖² for these samples: eq. 13 before the division by n."""
        codes = codes.to(select_training_dtype(codes))
        return sum_squared_error(*self._reconstruct(codes, inputs))

    def _reconstruct(self, codes: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """D(Z), and X in the same layout."""
        raise NotImplementedError


class MlpAutoEncoder(AutoEncoder):
    def __init__(self, sizes: tuple[int, ...], context: FitContext) -> None:
        depth, layers = len(sizes) - 1, []
        for i, (n_inputs, n_outputs) in enumerate(itertools.pairwise(sizes + sizes[-2::-1])):
            shape = (n_outputs, n_inputs)
            weight, bias = _initialize_layer(shape, n_outputs, f"layer {i}", context)
            layers.append(Dense(weight, bias, relu=(i + 1) % depth > 0))
        self.encoder, self.decoder = list(layers[:depth]), layers[depth:]
        self.parameters = [x for layer in layers for x in (layer.weight, layer.bias)]
        self.latent_size, self.activation_size = sizes[-1], max(sizes)

    def _reconstruct(self, codes: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return apply_steps(self.decoder, codes), inputs


class ConvAutoEncoder(AutoEncoder):
    """For 48×48 images. The output layer has no ReLU, so that pixels may be negative."""

    def __init__(self, channels: int, context: FitContext) -> None:
        layers = []
        self.decoder: list[tuple[Tensor, Tensor]] = []
        for i, (n_outputs, side) in enumerate(_CONV_LAYERS):
            shape = (n_outputs, channels, side, side)
            weight, bias = _initialize_layer(shape, n_outputs, f"encoder {i}", context)
            layers.append(Conv(weight, bias, flatten=i == len(_CONV_LAYERS) - 1))
            self.decoder.insert(0, _initialize_layer(shape, channels, f"decoder {i}", context))
            channels = n_outputs
        self.encoder = list(layers)
        self.parameters = [x for layer in layers for x in (layer.weight, layer.bias)]
        self.parameters += itertools.chain(*self.decoder)
        self.latent_size, self.activation_size = channels * _CODE_SIDE**2, 2**13

    def _reconstruct(self, codes: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        n_images, (first, second, third) = len(codes), self.decoder
        maps = codes.view(n_images, _CODE_SIDE, _CODE_SIDE, -1)
        blocks = upsample_convolve(maps, *first).relu().unflatten(3, (2, -1))
        maps = blocks.transpose(2, 3).reshape(n_images, 2 * _CODE_SIDE, 2 * _CODE_SIDE, -1)
        blocks = upsample_convolve(upsample_convolve(maps, *second).relu(), *third)
        return blocks, inputs.unfold(2, 4, 4).unfold(3, 4, 4).permute(0, 2, 3, 4, 5, 1).flatten(3)


def build_auto_encoder(inputs: Tensor, context: FitContext) -> AutoEncoder:
    """Build a randomly initialized auto-encoder.

    Parameters
    ----------
    inputs : Tensor
        Images (n, c, 48, 48), which get convolutions, or vectors (n, d).
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    AutoEncoder
        The network.
    """
    if inputs.ndim == 4:
        return ConvAutoEncoder(inputs.shape[1], context)
    size = min(512, max(64, 8 * inputs.shape[1]))
    return MlpAutoEncoder((inputs.shape[1], size, size), context)


def _initialize_layer(
    shape: tuple[int, ...], n_outputs: int, label: str, context: FitContext
) -> tuple[Tensor, Tensor]:
    """Return Glorot weights and zero biases; random biases would dominate unit-length inputs."""
    std = math.sqrt(2 / ((shape[0] + shape[1]) * math.prod(shape[2:])))
    weight = std * context.draw_normal(label, *shape)
    return weight.requires_grad_(), weight.new_zeros(n_outputs).requires_grad_()
