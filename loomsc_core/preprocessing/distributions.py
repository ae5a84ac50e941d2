"""Robust statistics of numeric columns. All are equivariant to a positive factor on a column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from loomsc_core.samples import Array

# A value this many times its column's 5% to 95% range from the median is clipped to that range.
_GROSS_OUTLIER_RATIO = 50
_TAIL_FRACTION = 0.005  # Of the rows, clipped at each end before moments are computed.
_MIN_VARYING_FRACTION = 0.25  # Blank borders and rare flags have small spreads in any unit.
_NORMAL_90_PERCENT_RANGE = 3.29  # In standard deviations.
_MIN_QUANTILE_SKEWNESS = 0.2  # That of a lognormal distribution whose moment skewness is 0.8.
_MAX_DISCRETE_LEVELS = 12  # Gaps between so few values are no evidence of modes.
_HISTOGRAM_BINS = (8, 16, 32)
_MIN_VALLEY_SCORE = 3.3  # In standard errors; a unimodal histogram reaches it once in about 200.
# The density in a valley, relative to the lower of its two peaks.
MULTIMODAL_DENSITY, _SEPARATED_DENSITY = 0.6, 0.05


@dataclass(frozen=True)
class Distributions:
    """The empirical distribution of each column."""

    quantiles: Array  # (n_rows, n_columns), ascending, without NaN or gross outliers.
    counts: Array  # The number of observed values of each column.

    @classmethod
    def from_values(cls, values: Array) -> Self:
        """Summarize float64 values (n_rows, n_columns), in which NaN is missing."""
        n_rows, counts = len(values), np.count_nonzero(~np.isnan(values), axis=0)
        quantiles = np.sort(values, 0)
        if counts.min() < n_rows:
            ranks = np.arange(n_rows)[:, None] * counts // n_rows
            quantiles = np.nan_to_num(np.take_along_axis(quantiles, ranks, 0))
        tail = max(1, n_rows // 20) if n_rows >= 10 else 0
        low, median, high = quantiles[[tail, n_rows // 2, -1 - tail]]
        is_gross = (np.abs(quantiles - median) / _GROSS_OUTLIER_RATIO > high - low) & (high > low)
        return cls(np.where(is_gross, quantiles.clip(low, high), quantiles), counts)

    def get_quantile(self, probability: float) -> Array:
        """Return each column's quantile, rounded away from the median to an observed value."""
        index = int(min(probability, 1 - probability) * len(self.quantiles) + 1e-9)
        quantile: Array = self.quantiles[index if probability <= 0.5 else -1 - index]
        return quantile

    @property
    def median(self) -> Array:
        return self.get_quantile(0.5)

    @property
    def minimum(self) -> Array:
        return self.get_quantile(_TAIL_FRACTION)

    @cached_property
    def range(self) -> Array:
        """The range without the tails, or with them where only they vary."""
        inner_range = self.get_quantile(1 - _TAIL_FRACTION) - self.minimum
        return np.where(inner_range > 0, inner_range, np.ptp(self.quantiles, axis=0))

    @cached_property
    def is_varying(self) -> Array:
        return np.asarray((self.quantiles != self.median).mean(0) > _MIN_VARYING_FRACTION)

    @cached_property
    def _moments(self) -> tuple[Array, Array, Array]:
        """The mean, standard deviation and skewness, with the tails clipped."""
        unit = np.where(self.range > 0, self.range, 1)  # Powers of the raw values may overflow.
        values = ((self.quantiles - self.minimum) / unit).clip(0, 1)
        values -= (mean := values.mean(0))
        squares = values * values
        deviation = np.sqrt(squares.mean(0))
        skewness = (squares * values).mean(0) / np.maximum(deviation, 1e-9) ** 3
        return self.minimum + mean * unit, deviation * unit, skewness

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def spread(self) -> Array:
        return self._moments[1]

    @property
    def skewness(self) -> Array:
        return self._moments[2]

    @property
    def robust_deviation(self) -> Array:
        """A standard deviation that ignores far groups of under 5% of the rows."""
        deviation = (self.get_quantile(0.95) - self.get_quantile(0.05)) / _NORMAL_90_PERCENT_RANGE
        return np.where(self.is_varying, deviation, self.range / 2)

    @cached_property
    def n_levels(self) -> Array:
        return np.asarray(1 + np.count_nonzero(np.diff(self.quantiles, axis=0), axis=0))

    def detect_skew(self, min_skewness: float) -> Array:
        """Return which columns have a long right tail, as opposed to a few far rows or a far mode.

        Parameters
        ----------
        min_skewness : float
            Threshold on the moment skewness.

        Returns
        -------
        Array of shape (n_columns,)
            Booleans.
        """
        low, high = self.get_quantile(0.05), self.get_quantile(0.95)
        has_tail = (high - self.median) - (self.median - low) >= _MIN_QUANTILE_SKEWNESS * (
            high - low
        )
        is_skewed: Array = has_tail & (self.skewness > min_skewness)
        is_skewed[is_skewed] = ~self.select(is_skewed).detect_valleys(_SEPARATED_DENSITY)
        return is_skewed

    def select(self, columns: Array) -> Self:
        """Return the distributions of the columns that an index array or a mask selects."""
        return type(self)(self.quantiles[:, columns], self.counts[columns])

    def detect_valleys(self, max_density: float, n_tests: int = 1) -> Array:
        """Return which continuous columns have a significant valley between two modes.

        Parameters
        ----------
        max_density : float
            Threshold on the valley's density, relative to the lower of its peaks.
        n_tests : int
            Number of columns that share the chance of a false valley.

        Returns
        -------
        Array of shape (n_columns,)
            Booleans.
        """
        n_rows, n_columns = self.quantiles.shape
        has_valley = np.zeros(n_columns, bool)
        if n_rows <= _MAX_DISCRETE_LEVELS or not n_columns:
            return has_valley
        min_score = np.sqrt(_MIN_VALLEY_SCORE**2 + 2 * np.log(n_tests))
        values = self._dither_ties()
        low, high = values[[n_rows // 500, -1 - n_rows // 500]]
        positions = ((values - low) / np.where(high > low, high - low, 1)).clip(0, 1 - 1e-9)
        for n_bins in _HISTOGRAM_BINS:
            bins = (positions * n_bins).astype(int) * n_columns + np.arange(n_columns)
            counts = np.bincount(bins.ravel(), minlength=n_bins * n_columns).reshape(n_bins, -1)
            counts = counts * (self.counts / n_rows)
            left, right = np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1]
            peaks = np.minimum(left, right)
            # The Anscombe transform gives Poisson counts a variance of 1/4.
            scores = np.sqrt(2) * (np.sqrt(peaks + 0.375) - np.sqrt(counts + 0.375))
            has_valley |= ((scores > min_score) & (counts < max_density * peaks)).any(0)
        return np.asarray(has_valley & (self.n_levels > _MAX_DISCRETE_LEVELS))

    def _dither_ties(self) -> Array:
        """Spread rounded values over their median step, which would otherwise leave empty bins."""
        gaps = np.sort(np.diff(self.quantiles, axis=0), 0)
        steps = np.take_along_axis(gaps, -np.maximum(1, self.n_levels // 2)[None], 0)
        offsets = np.arange(len(self.quantiles)) * (np.sqrt(5) - 1) / 2 % 1 - 0.5
        return np.asarray(np.sort(self.quantiles + steps * offsets[:, None], 0))
