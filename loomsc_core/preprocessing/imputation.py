"""Imputation of missing features from the other features of the same row."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from loomsc_core.model.steps import Step

_MAX_REGRESSION_FEATURES = 300  # The regression is quadratic in them; wider rows take the mean.
_RIDGE = 0.05  # Relative to the mean variance.
_ITERATIONS = 4  # Conjugate gradients are exact for this many missing features in a row.
_TAIL_FRACTION = 0.002  # Of the rows, clipped so that outliers do not decide the regression.


@dataclass
class Imputer(Step):
    """Replace NaN by its conditional mean under a Gaussian, within the observed range."""

    mean: Tensor
    low: Tensor
    high: Tensor
    precision: Tensor | None  # The inverse covariance; None imputes the mean.

    def __call__(self, rows: Tensor) -> Tensor:
        is_missing = rows.isnan()
        if self.precision is None:
            return torch.where(is_missing, self.mean, rows)
        # Conjugate gradients on every row's own system, so that rows do not affect each other.
        estimate = (rows.clamp(self.low, self.high) - self.mean).nan_to_num_()
        direction = residual = -(estimate @ self.precision) * is_missing
        norm = _dot_rows(residual, residual)
        for _ in range(_ITERATIONS):
            product = (direction @ self.precision) * is_missing
            step = norm / _dot_rows(direction, product)
            estimate, residual = estimate + step * direction, residual - step * product
            previous_norm, norm = norm, _dot_rows(residual, residual)
            direction = residual + norm / previous_norm * direction
        return torch.where(is_missing, (estimate + self.mean).clamp(self.low, self.high), rows)


def _dot_rows(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1, keepdim=True) + 1e-20  # A solved row has a zero residual.


def fit_imputer(features: Tensor, is_predictor: Tensor) -> Imputer:
    """Estimate the mean and covariance of incomplete features.

    Parameters
    ----------
    features : Tensor of shape (n, width)
        NaN is missing.
    is_predictor : Tensor of shape (width,)
        False for the features of dropped columns, which are imputed as 0.

    Returns
    -------
    Imputer
        The fitted step.
    """
    values = np.where(is_predictor.numpy(force=True), features.numpy(force=True), 0)
    is_observed = ~np.isnan(values)
    counts = is_observed.sum(0).clip(1)
    tails = (_TAIL_FRACTION * counts).astype(int) + (counts >= 10)
    ranks = np.stack([tails, counts - 1 - tails])
    low, high = np.nan_to_num(np.take_along_axis(np.sort(values, 0), ranks, 0))
    values = np.nan_to_num(values.clip(low, high, out=values), copy=False)
    mean, precision = values.sum(0, np.float64) / counts, None
    if len(mean) <= _MAX_REGRESSION_FEATURES:
        centered = (values - mean) * is_observed
        indicators = is_observed.astype(np.float32)
        covariance = centered.T @ centered / (indicators.T @ indicators).clip(1)
        covariance /= covariance.trace() / max(1, np.count_nonzero(high > low)) or 1
        # Pairs are observed on different rows, which can make eigenvalues negative.
        variances, axes = np.linalg.eigh(covariance)
        inverse = axes / (variances.clip(0) + _RIDGE) @ axes.T
        precision = features.new_tensor(inverse)
    mean, low, high = (features.new_tensor(x) for x in (mean, low, high))
    return Imputer(mean, low, high, precision)
