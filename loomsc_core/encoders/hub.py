"""Loading, identifying and caching the output of networks from the Hugging Face hub.

A model file holds no network's name and no weights: it must not choose what gets downloaded.
"""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from loomsc_core.embedding_cache import EmbeddingCache
from loomsc_core.errors import LoomError
from loomsc_core.samples import Array

_PROBE_TOLERANCE = 0.05  # Devices round differently, so one network's probes differ by this much.
_CACHE_VERSION = b"1"  # Increase it when the same network and input give another embedding.


def load_module(name: str, device: torch.device, remedy: str) -> tuple[Any, bool]:
    """Load a network for inference, without running code from its repository.

    Raises `LoomError` with the code `pretrained_unavailable`.

    Parameters
    ----------
    name : str
        A name on the hub, or a directory.
    device : torch.device
        Device on which to compute.
    remedy : str
        The end of the error message.

    Returns
    -------
    module : Any
        The float32 transformers model.
    has_pooler : bool
        Whether the checkpoint has the weights of the model's pooler.
    """
    try:
        from transformers import AutoModel, logging

        logging.disable_progress_bar()
        logging.set_verbosity_error()
        with torch.device("cpu"):
            module, loading = AutoModel.from_pretrained(
                name,
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
    except (ImportError, OSError, ValueError) as error:
        raise make_unavailable_error("did not load", remedy) from error
    # transformers fills missing weights with random values. A classifier has no pooler.
    missing_keys = [key for key in loading["missing_keys"] if "num_batches_tracked" not in key]
    if not all("pooler" in key for key in missing_keys):
        raise make_unavailable_error(f"lacks {len(missing_keys)} of its weights", remedy)
    return module.to(device).eval().requires_grad_(False), not missing_keys


def make_unavailable_error(problem: str, remedy: str) -> LoomError:
    """Return the `pretrained_unavailable` error."""
    message = f"The pretrained encoder {problem}. {remedy}"
    return LoomError("pretrained_unavailable", message, "encoder")


def verify_probe(actual: Tensor, expected: Tensor, setting: str) -> None:
    """Raise `pretrained_mismatch` unless two networks gave the same output for a fixed input."""
    tolerance = _PROBE_TOLERANCE * actual.norm()
    if actual.shape != expected.shape or not (actual - expected).norm() <= tolerance:
        message = f"This model was fitted with another pretrained network than {setting}'s."
        raise LoomError("pretrained_mismatch", message)


def get_cached_embeddings(
    cache: EmbeddingCache | None,
    probe: Tensor,
    inputs: Iterable[bytes],
    embed: Callable[[], Array],
) -> Array:
    """Return the stored embeddings of the inputs, or compute and store them.

    Parameters
    ----------
    cache : EmbeddingCache | None
        The storage.
    probe : Tensor
        The network's output for a fixed input, which identifies its weights.
    inputs : Iterable[bytes]
        Identify the network's name and its inputs.
    embed : Callable[[], Array]
        Computes the embeddings.

    Returns
    -------
    Array of shape (n_inputs, width)
        float16 embeddings.
    """
    if cache is None:
        return embed()
    # The signs identify the weights, and do not change with a device's rounding.
    digest = hashlib.sha256(_CACHE_VERSION + np.packbits(probe.numpy(force=True) > 0).tobytes())
    for content in inputs:
        digest.update(len(content).to_bytes(8) + content)
    if (embeddings := cache.get(key := digest.hexdigest())) is None:
        embeddings = cache[key] = embed()
    return embeddings
