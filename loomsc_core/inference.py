"""Applying a model to samples that were read from a file."""

from collections.abc import Callable

import numpy as np

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.devices import run_with_oom_retry
from loomsc_core.inputs import align_samples, convert_samples
from loomsc_core.model.model import Model
from loomsc_core.monitor import Monitor
from loomsc_core.readers.dataset import get_matrix, replace_matrix
from loomsc_core.result import Prediction
from loomsc_core.samples import Array, Samples
from loomsc_core.sampling.deduplication import compute_row_keys


def apply_model(
    model: Model,
    samples: Samples,
    missing: str | None,
    monitor: Monitor | None = None,
    compute_means: Callable[[], Array] | None = None,
) -> Prediction:
    """Align, impute, validate and label samples. No sample's result depends on the others.

    Parameters
    ----------
    model : Model
        The fitted model, on the device that runs it.
    samples : Samples of shape (n_samples, ...)
        With the model's columns. NaN is a missing value.
    missing : str | None
        The `missing` read option.
    monitor : Monitor, optional
        Receives progress.
    compute_means : Callable[[], Array], optional
        Returns the training means, for a model that stores none. Called only to replace NaN.

    Returns
    -------
    Prediction
        With the model's cluster numbers.
    """
    samples = align_samples(convert_samples(samples), model)
    if (missing == "mean" or not model.allows_missing) and _has_missing(samples):
        if model.feature_means is not None:
            samples = _impute_means(samples, model.feature_means.numpy(force=True))
        elif compute_means:
            samples = _impute_means(samples, compute_means())
    context = FitContext(model.numbering.device, monitor=monitor)
    compute_row_keys(samples, context, allows_missing=model.allows_missing)  # Validates values.
    return run_with_oom_retry(lambda: model.predict(samples, context), context.device)


def _has_missing(samples: Samples) -> bool:
    matrix = get_matrix(samples)
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    return values.dtype.kind == "f" and bool(np.isnan(values.min(initial=0)))


def _impute_means(samples: Samples, means: Array) -> Samples:
    """Replace NaN by `means`. A category has no mean, so it stays missing."""
    matrix = get_matrix(samples)
    if isinstance(matrix, np.ndarray):
        imputed = np.where(np.isnan(matrix), means.reshape(matrix.shape[1:]), matrix)
        return replace_matrix(samples, imputed)
    imputed = np.where(np.isnan(matrix.data), means[matrix.indices], matrix.data)
    return type(matrix)((imputed, matrix.indices, matrix.indptr), matrix.shape)
