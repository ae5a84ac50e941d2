"""Features of a pretrained vision model, for photographs."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.encoders.base import EncoderInput, FeatureVariant, encode_samples
from loomsc_core.encoders.hub import get_cached_embeddings, load_module, verify_probe
from loomsc_core.encoders.identity import fit_vector_steps
from loomsc_core.model.steps import L2Normalizer, Step
from loomsc_core.preprocessing.images import fit_image_resizer
from loomsc_core.samples import Array, TypedTable

_SETTING, _DEFAULT_MODEL = "LOOMSC_PRETRAINED_MODEL", "facebook/dinov2-small"
_DEFAULT_SIDE = 224  # This and the next, for a checkpoint without a preprocessor configuration.
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_REMEDY = (
    f"It is downloaded from the Hugging Face hub on first use; without access, set {_SETTING} to "
    "the directory of a vision model."
)


@dataclass(frozen=True)
class _Network:
    module: Any
    has_pooler: bool
    side: int
    mean: Sequence[float]
    std: Sequence[float]

    def embed_images(self, images: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
        rgb = images[:, :3] if images.shape[1] >= 3 else images[:, :1].expand(-1, 3, -1, -1)
        offset, scale = (images.new_tensor(x).view(-1, 1, 1) for x in (mean, std))
        # An image-text model such as CLIP needs text in `forward`.
        forward = getattr(self.module, "get_image_features", self.module)
        output = forward(pixel_values=(rgb.clamp(0, 1) - offset) / scale)
        pooled = getattr(output, "pooler_output", None) if self.has_pooler else None
        features: Tensor = output.last_hidden_state[:, 0] if pooled is None else pooled
        return features.flatten(1)

    def embed_probe(self, mean: Sequence[float], std: Sequence[float]) -> Tensor:
        ramp = torch.arange(3 * self.side**2, device=self.module.device) % 97 / 97
        return self.embed_images(ramp.view(1, 3, self.side, self.side), mean, std)

    @cached_property
    def probe(self) -> Tensor:
        return self.embed_probe(self.mean, self.std)


@dataclass
class PretrainedEncoder(Step):
    """Embed images with the network that the operator configured."""

    probe: Tensor  # The features of a fixed image, to detect that the network has changed.
    mean: Sequence[float] = _IMAGENET_MEAN
    std: Sequence[float] = _IMAGENET_STD

    def __post_init__(self) -> None:
        self._verified: _Network | None = None

    def __call__(self, images: Tensor) -> Tensor:
        network = _load_network(_get_model_name(), images.device)
        if network is not self._verified:
            verify_probe(network.embed_probe(self.mean, self.std), self.probe, _SETTING)
        self._verified = network
        return network.embed_images(images, self.mean, self.std)

    def estimate_row_size(self, row_size: int, sample_shape: tuple[int, ...]) -> int:
        return 2**18  # Activations dominate, whatever the size of the input.


def load_pretrained_encoder(device: torch.device) -> tuple[PretrainedEncoder, int]:
    """Return the configured network as a step, and the image side that it expects."""
    network = _load_network(_get_model_name(), device)
    encoder = PretrainedEncoder(network.probe, network.mean, network.std)
    encoder._verified = network
    return encoder, network.side


def _get_model_name() -> str:
    return os.environ.get(_SETTING) or _DEFAULT_MODEL


@lru_cache(maxsize=1)
def _load_network(name: str, device: torch.device) -> _Network:
    module, has_pooler = load_module(name, device, _REMEDY)
    config = _read_preprocessor_config(name)
    size = config.get("crop_size") or config.get("size") or _DEFAULT_SIDE
    is_normalized = config.get("do_normalize", True)
    return _Network(
        module,
        has_pooler,
        side=size if isinstance(size, int) else size.get("height") or size["shortest_edge"],
        mean=config.get("image_mean", _IMAGENET_MEAN) if is_normalized else [0.0],
        std=config.get("image_std", _IMAGENET_STD) if is_normalized else [1.0],
    )


def _read_preprocessor_config(name: str) -> dict[str, Any]:
    from transformers.image_processing_base import ImageProcessingMixin

    try:
        return dict(ImageProcessingMixin.get_image_processor_dict(name)[0])
    except OSError:
        return {}


def fit_pretrained_steps(
    source: EncoderInput, variant: FeatureVariant, context: FitContext
) -> list[Step]:
    """Fit the chain from images to unit embeddings (n, d), or that of a table with text.

    Vision models are trained on bicubic resizes, and their features are compared by angle.
    """
    if isinstance(source.samples, TypedTable):
        return fit_vector_steps(source, variant, context)
    encoder, side = load_pretrained_encoder(context.device)
    return [
        fit_image_resizer(source.samples, context, (side, side), "bicubic"),
        encoder,
        L2Normalizer(),
    ]


def encode_with_cache(steps: list[Step], source: EncoderInput, context: FitContext) -> Tensor:
    """Apply the result of `fit_pretrained_steps` to the landmarks, or read the cached output."""
    images = source.samples
    if isinstance(images, TypedTable):  # Its text encoders have used the cache.
        return encode_samples(steps, images, context)
    # The landmarks' order depends on the seed, so the entry is in the order of their digests.
    digests = [hashlib.sha256(np.ascontiguousarray(image)).digest() for image in images]
    order = np.array(sorted(range(len(images)), key=digests.__getitem__))

    def embed_images() -> Array:
        return encode_samples(steps, images, context).half().numpy(force=True)[order]

    header = f"{_get_model_name()} {images.dtype} {images.shape}".encode()
    probe = load_pretrained_encoder(context.device)[0].probe
    cache = source.embedding_cache
    embeddings = get_cached_embeddings(cache, probe, [header, *sorted(digests)], embed_images)
    return context.to_tensor(embeddings[order.argsort()]).float()
