"""The encoders by name, and the encoding stage."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.config import FeatureConfig, FitConfig
from loomsc_core.embedding_cache import EmbeddingCache
from loomsc_core.encoders.base import (
    Encoder,
    EncoderInput,
    Features,
    FeatureVariant,
    encode_samples,
)
from loomsc_core.encoders.counts import is_mostly_zero
from loomsc_core.encoders.gabor import fit_gabor_steps
from loomsc_core.encoders.identity import fit_conv_steps, fit_vector_steps
from loomsc_core.encoders.pretrained import (
    encode_with_cache,
    fit_pretrained_steps,
    load_pretrained_encoder,
)
from loomsc_core.encoders.residuals import find_count_quantum
from loomsc_core.encoders.table import TableEncoder, sample_rows
from loomsc_core.errors import LoomError
from loomsc_core.preprocessing.images import are_photographs, has_spatial_correlation
from loomsc_core.preprocessing.numeric import choose_scaling
from loomsc_core.samples import TypedTable, list_column_types
from loomsc_core.sampling.landmarks import Landmarks

_MIN_EMBEDDING_WIDTH = 128
_MAX_NORM_RATIO = 1.1  # Of the 90% to the 10% quantile of an embedding's row norms.

ENCODERS = {
    "none": Encoder(fit_vector_steps),
    "mlp": Encoder(fit_vector_steps),
    "conv": Encoder(fit_conv_steps, is_spatial=True),
    "filters": Encoder(fit_gabor_steps, is_spatial=True),
    "pretrained": Encoder(fit_pretrained_steps, time_fraction=0.8, encode=encode_with_cache),
    "tfidf": Encoder(fit_vector_steps),
}


def resolve_variant(
    source: EncoderInput, config: FeatureConfig, context: FitContext
) -> FeatureVariant:
    """Resolve "auto" in the encoder and the scaling.

    Parameters
    ----------
    source : EncoderInput
        The landmarks.
    config : FeatureConfig
        Configuration of the stage.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    FeatureVariant
        The encoder and scaling to use.
    """
    encoder = (
        _choose_encoder(source, config, context) if config.encoder == "auto" else config.encoder
    )
    scaling = _choose_scaling(source) if config.scaling == "auto" else config.scaling
    return FeatureVariant(encoder, scaling, config.normalize_rows, config.selects_columns)


def _choose_encoder(source: EncoderInput, config: FeatureConfig, context: FitContext) -> str:
    if "text" in list_column_types(source.samples):
        return "pretrained"
    if config.scaling in ("standard", "counts") or not has_spatial_correlation(source.samples):
        return "none"
    if not are_photographs(source.samples):
        return "filters"
    try:
        load_pretrained_encoder(context.device)
    except LoomError as error:
        message = f"These images appear to be photographs, which filters cluster poorly. {error}"
        context.warn("pretrained_fallback", message)
        return "filters"
    return "pretrained"


def _choose_scaling(source: EncoderInput) -> str:
    samples = source.samples
    if isinstance(samples, TypedTable):
        return "standard"
    if samples.ndim > 2:
        return "none"
    if is_mostly_zero(samples) or find_count_quantum(samples):
        return "counts"
    return choose_scaling(sample_rows(source).values)


def encode_landmarks(
    landmarks: Landmarks,
    config: FitConfig,
    context: FitContext,
    time_fraction: float,
    embedding_cache: EmbeddingCache | None = None,
) -> Features:
    """Choose an encoder, fit its untrained part, and apply it to the landmarks.

    Parameters
    ----------
    landmarks : Landmarks
        Samples on which the model is fitted.
    config : FitConfig
        Gives the feature settings and the number of clusters.
    context : FitContext
        Device, random streams and progress reporting.
    time_fraction : float
        Expected fraction of the remaining time, for progress.
    embedding_cache : EmbeddingCache | None
        Keeps the output of pretrained networks.

    Returns
    -------
    Features
        The features, with the steps that computed them.
    """
    density = landmarks.density.numpy(force=True)
    source = EncoderInput(landmarks.samples, density, config.search.min_clusters, embedding_cache)
    variant = resolve_variant(source, config.features, context)
    encoder = ENCODERS[variant.encoder]
    with context.enter_stage("encoding", encoder.time_fraction or time_fraction):
        steps = encoder.fit_steps(source, variant, context)
        if encoder.encode:
            values = encoder.encode(steps, source, context)
        else:
            values = encode_samples(steps, landmarks.samples, context)
    features = Features(values, landmarks.density, steps, variant, encoder.is_spatial)
    if not isinstance(table := steps[0], TableEncoder):
        return replace(features, is_embedding=not encoder.is_spatial)
    return replace(
        features,
        is_embedding=table.is_embedding or (variant.scaling == "none" and _has_equal_norms(values)),
        source_columns=context.to_tensor(np.array(table.list_source_columns())),
        is_one_hot=context.to_tensor(np.array(table.list_one_hot_flags())),
    )


def _has_equal_norms(values: Tensor) -> bool:
    """Return whether wide rows have nearly equal norms, as the output of a network has."""
    if values.shape[1] < _MIN_EMBEDDING_WIDTH:
        return False
    low, high = np.quantile(values.norm(dim=1).numpy(force=True), [0.1, 0.9])
    return bool(high < _MAX_NORM_RATIO * low)
