"""Encoders that only preprocess: the features of `none`, and the inputs of `mlp` and `conv`."""

import numpy as np
import scipy.sparse

from loomsc_core.compute.context import FitContext
from loomsc_core.encoders.base import EncoderInput, FeatureVariant
from loomsc_core.encoders.counts import fit_term_projection, is_mostly_zero
from loomsc_core.encoders.residuals import find_count_quantum, fit_residual_projection
from loomsc_core.encoders.table import fit_table_encoder
from loomsc_core.model.steps import L2Normalizer, Step
from loomsc_core.preprocessing.images import fit_image_resizer
from loomsc_core.samples import Samples
from loomsc_core.validation import CONV_SIDE

_MAX_DENSE_COLUMNS = 4096  # Wider sparse rows are projected, as densifying them is too costly.
# Sparse rows with a lower median total, such as short documents, share too few of the columns that
# the residuals select.
_MIN_RESIDUAL_DEPTH = 150


def fit_vector_steps(
    source: EncoderInput, variant: FeatureVariant, context: FitContext
) -> list[Step]:
    """Fit the chain from samples (n, ...) to scaled vectors (n, d)."""
    samples = source.samples
    is_wide = scipy.sparse.issparse(samples) and samples.shape[1] > _MAX_DENSE_COLUMNS
    step: Step
    if variant.scaling == "counts":
        step = _fit_count_step(samples, context)
    elif is_wide and is_mostly_zero(samples):
        step = fit_term_projection(samples, variant.scaling, context)
    else:
        step = fit_table_encoder(source, variant, context)
    return [step, L2Normalizer()] if variant.normalize_rows else [step]


def _fit_count_step(samples: Samples, context: FitContext) -> Step:
    """Fit Pearson residuals to counts of enough depth, and term weights to any other values."""
    if quantum := find_count_quantum(samples):
        totals = samples.sum(1) if scipy.sparse.issparse(samples) else np.nansum(samples, 1, float)
        if np.median(np.nan_to_num(totals)) / quantum >= _MIN_RESIDUAL_DEPTH or not is_mostly_zero(
            samples
        ):
            return fit_residual_projection(samples, quantum, context)
    return fit_term_projection(samples, "counts", context)


def fit_conv_steps(
    source: EncoderInput, variant: FeatureVariant, context: FitContext
) -> list[Step]:
    """Fit the chain from images to the unit-norm inputs (n, c, 48, 48) of Section IV."""
    return [fit_image_resizer(source.samples, context, (CONV_SIDE, CONV_SIDE)), L2Normalizer()]
