"""What an encoder provides, and the features that it produces."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.embedding_cache import EmbeddingCache
from loomsc_core.model.steps import Step, apply_steps, estimate_row_size
from loomsc_core.samples import Array, Samples


@dataclass(frozen=True, slots=True)
class FeatureVariant:
    """One concrete way to compute features: a `FeatureConfig` without "auto"."""

    encoder: str
    scaling: str
    normalize_rows: bool = False
    selects_columns: bool = True


@dataclass(frozen=True, slots=True)
class EncoderInput:
    """What an encoder is fitted on."""

    samples: Samples  # The landmarks.
    density: Array | None = None  # The number of samples that each represents.
    min_clusters: int = 1  # The features must leave this many rows distinct.
    embedding_cache: EmbeddingCache | None = None


@dataclass(frozen=True, slots=True)
class Encoder:
    """An entry of `ENCODERS`. `fit_steps` fits the chain, preprocessing first, on the landmarks."""

    fit_steps: Callable[[EncoderInput, FeatureVariant, FitContext], list[Step]]
    is_spatial: bool = False  # Pixel features form thin manifolds; other features form clouds.
    time_fraction: float | None = None  # Of the fit, for an encoder that dominates its time.
    # Replaces `encode_samples` for the landmarks.
    encode: Callable[[list[Step], EncoderInput, FitContext], Tensor] | None = None


@dataclass(frozen=True, slots=True)
class Features:
    """The features of the landmarks, and the fitted steps that compute them from samples."""

    values: Tensor  # Z, (n_landmarks, n_features); images while a network is still to be trained.
    density: Tensor  # The number of samples that each row represents.
    steps: list[Step]
    variant: FeatureVariant
    is_spatial: bool
    is_embedding: bool = field(default=False, kw_only=True)
    # For the features of a table: each one's input column, and whether it indicates a category.
    source_columns: Tensor | None = field(default=None, kw_only=True)
    is_one_hot: Tensor | None = field(default=None, kw_only=True)

    @property
    def kind(self) -> Literal["table", "embedding", "image"]:
        """Images form thin manifolds; embeddings are compared by angle, and tables by distance."""
        return "image" if self.is_spatial else "embedding" if self.is_embedding else "table"

    @property
    def feature_weights(self) -> Array | None:
        """The weight of each input column, from 0 to 1; None unless the input is a table."""
        return self.steps[0].get_column_weights()


def encode_samples(steps: list[Step], samples: Samples, context: FitContext) -> Tensor:
    """Apply a chain of steps in chunks.

    Parameters
    ----------
    steps : list[Step]
        The fitted chain.
    samples : Samples of shape (n, ...)
        Input samples, one per row.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    Tensor of shape (n, ...)
        Its output.
    """

    def encode_chunk(chunk: slice) -> list[Tensor]:
        return [apply_steps(steps, samples[chunk])]

    row_size = estimate_row_size(steps, samples)
    return context.map_chunks(samples.shape[0], row_size, encode_chunk, tracks_progress=True)[0]
