"""Scaling of numeric columns, so that no unit of measure decides the result."""

import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.devices import to_device
from loomsc_core.preprocessing.columns import ColumnEncoder, Variable
from loomsc_core.preprocessing.distributions import Distributions
from loomsc_core.samples import Array, TypedTable

_MIXED_UNITS_RATIO = 5  # Column spreads that differ by more suggest different units.
_MAX_OFFSET_RATIO = 1e3  # With an offset this many spreads large, float32 keeps little else.
# A value this many times a typical row's largest is a fill value, such as NetCDF's 9.97e36.
_FILL_VALUE_RATIO = 1e12
_MAX_FEATURE = 1e15  # Its square is within the range of float32.
_MIN_SKEWNESS = 1  # Of a column that takes a logarithm.
# Few columns in one unit are usually coordinates, whose shapes a logarithm would distort.
_MAX_COORDINATES, _MIN_COORDINATE_SKEWNESS = 3, 2
_MIN_LOGARITHM_LEVELS = 6  # Ratings and flags have no tail to compress.
_OUTLIER_MARGIN = 5  # In robust deviations; a dropped column passes only its excess over this.


@dataclass
class NumericEncoder(ColumnEncoder):
    """Compress long tails, center, subtract the margin of dropped columns, and scale."""

    scale: Tensor  # One for all columns, or one per column.
    center: Tensor | None
    fill_threshold: float  # A larger magnitude is missing.
    # The features `log_indices` are sign(t)·log(1 + |t|), with t = (x − origin) / unit.
    log_indices: list[int]
    log_origins: Tensor
    log_units: Tensor
    is_standardized: bool
    margin: Tensor | None = None

    def encode(self, table: TypedTable) -> tuple[Tensor, Array]:
        values, is_incomplete = _read_numbers(table, self.columns, self.fill_threshold)
        features = self._compress_tails(values)
        if self.center is not None:
            features = features.double() - self.center
        if self.margin is not None:
            features -= features.clamp(-self.margin, self.margin)
        features = (features / self.scale.to(features.dtype)).float()
        return features.clamp_(-_MAX_FEATURE, _MAX_FEATURE), is_incomplete

    def list_variables(self, table: TypedTable) -> list[Variable]:
        values = _read_numbers(table, self.columns, self.fill_threshold)[0].astype(np.float64)
        return [Variable(*pair) for pair in zip(self.columns, values.T, strict=True)]

    def drop_columns(self, dropped: Collection[int], table: TypedTable) -> Self:
        is_dropped = np.isin(self.columns, list(dropped))
        if not is_dropped.any():
            return self
        distributions = self.summarize_columns(table)
        deviation = distributions.robust_deviation

        def merge(dropped_values: Array, kept_values: Tensor | None) -> Tensor:
            kept = 0 if kept_values is None else kept_values.numpy(force=True)
            merged = np.where(is_dropped, dropped_values, kept)
            return torch.as_tensor(merged, device=self.scale.device)

        return replace(
            self,
            scale=merge(_guard_scale(deviation), self.scale)
            if self.is_standardized
            else self.scale,
            center=merge(distributions.median, self.center),
            margin=merge(_OUTLIER_MARGIN * deviation, None),
        )

    def summarize_columns(self, table: TypedTable) -> Distributions:
        """Return the distributions of the columns after the logarithms."""
        values = _read_numbers(table, self.columns, self.fill_threshold)[0].astype(np.float64)
        return Distributions.from_values(self._compress_tails(values).numpy(force=True))

    def _compress_tails(self, values: Array) -> Tensor:
        features = to_device(values, self.scale.device)
        if self.log_indices:
            features = features.to(torch.float64, copy=True)
            ratios = (features[:, self.log_indices] - self.log_origins) / self.log_units
            features[:, self.log_indices] = ratios.abs().log1p_().copysign_(ratios)
        return features


def choose_scaling(values: Array) -> str:
    """Choose the scaling of numeric columns.

    Parameters
    ----------
    values : Array of shape (n, d)
        A sample of the rows.

    Returns
    -------
    str
        "none" if the columns appear to share a unit and are not skewed, else "standard".
    """
    table, columns = TypedTable(values, ()), list(range(values.shape[1]))
    numbers = _read_numbers(table, columns, _compute_fill_threshold(values))[0]
    distributions = Distributions.from_values(numbers.astype(np.float64))
    is_varying, spreads = distributions.is_varying, distributions.spread
    if not is_varying.any():
        return "none"
    baseline = np.quantile(spreads[is_varying], 0.1, method="lower")
    min_skewness = _MIN_SKEWNESS if len(columns) > _MAX_COORDINATES else _MIN_COORDINATE_SKEWNESS
    is_mixed = spreads.max() / _MIXED_UNITS_RATIO > baseline
    is_skewed = distributions.detect_skew(min_skewness)[is_varying].mean() > 0.5
    return "standard" if is_mixed or is_skewed else "none"


def fit_numeric_encoder(
    table: TypedTable, columns: list[int], scaling: str, context: FitContext
) -> NumericEncoder:
    """Fit robust column statistics.

    Parameters
    ----------
    table : TypedTable of shape (n, d)
        A sample of the rows.
    columns : list[int]
        Indices of the numeric columns.
    scaling : str
        "standard" scales each column by itself; otherwise all share one scale.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    NumericEncoder
        The fitted step.
    """
    threshold = _compute_fill_threshold(table.values[:, columns])
    empty, is_standardized = context.to_tensor(np.zeros(0)), scaling == "standard"
    encoder = NumericEncoder(columns, empty, None, threshold, [], empty, empty, is_standardized)
    distributions = encoder.summarize_columns(table)
    center: Array | None = None
    if is_standardized:
        encoder.log_indices, *parameters = _fit_logarithms(distributions)
        encoder.log_origins, encoder.log_units = map(context.to_tensor, parameters)
        distributions = encoder.summarize_columns(table)
        # Dividing by the deviation alone would shrink the columns that have separate modes.
        scale = np.sqrt(distributions.spread) * np.sqrt(distributions.range / 4)
        # A rare flag would otherwise turn its few rows into outliers.
        is_flag = distributions.n_levels == 2
        scale = np.where(is_flag, np.maximum(scale, distributions.range / 4), scale)
        center, scale = distributions.mean, _guard_scale(scale)
    elif np.abs(distributions.median).max() / _MAX_OFFSET_RATIO > distributions.spread.max() > 0:
        center, scale = distributions.median, distributions.spread.max(keepdims=True)
    else:  # Not centered, which keeps linear subspaces linear.
        scale = np.array([np.abs(distributions.quantiles[[0, -1]]).max() or 1.0])
    offset = None if center is None else context.to_tensor(center)
    return replace(encoder, scale=context.to_tensor(scale), center=offset)


def _fit_logarithms(distributions: Distributions) -> tuple[list[int], Array, Array]:
    """Return the skewed columns, with the origin and unit that leave each the least skewed."""
    has_levels = distributions.n_levels >= _MIN_LOGARITHM_LEVELS
    indices = np.flatnonzero(distributions.detect_skew(_MIN_SKEWNESS) & has_levels)
    if not len(indices):
        return [], np.zeros(0), np.zeros(0)
    skewed = distributions.select(indices)
    origins = skewed.minimum
    excess = (skewed.quantiles - origins).clip(0)
    medians = np.take_along_axis(excess, -1 - np.count_nonzero(excess, axis=0)[None] // 2, 0)[0]
    # With the origin as its unit, the transform is the plain logarithm.
    units = np.stack([np.where(origins > 0, origins, medians), medians])
    skewness = [np.abs(Distributions(np.log1p(excess / x), skewed.counts).skewness) for x in units]
    return indices.tolist(), origins, np.where(skewness[0] <= skewness[1], *units)


def _guard_scale(scale: Array) -> Array:
    """Return `scale` with infinity for 0, which maps a constant column to 0."""
    return np.where(scale > 0, scale, np.inf)


def _compute_fill_threshold(values: Array) -> float:
    peaks = np.abs(np.nan_to_num(values.astype(np.float64), copy=False)).max(1)
    typical_peak = np.quantile(peaks[peaks > 0], 0.5, method="lower") if peaks.any() else np.inf
    return min(_FILL_VALUE_RATIO * float(typical_peak), sys.float_info.max)


def _read_numbers(table: TypedTable, columns: list[int], threshold: float) -> tuple[Array, Array]:
    """Return the columns with NaN for magnitudes above `threshold`, and the rows with NaN."""
    values = table.values if len(columns) == table.shape[1] else table.values[:, columns]
    if -threshold <= float(values.min()) and float(values.max()) <= threshold:
        return values, np.zeros(len(values), bool)
    is_missing = ~(np.abs(values) <= np.float64(threshold))
    return np.where(is_missing, np.nan, values), is_missing.any(1)
