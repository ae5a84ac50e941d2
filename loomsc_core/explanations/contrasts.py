"""Sparse means per cluster and item (category, phrase or gene), against the other rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from loomsc_core.explanations.strata import Strata
from loomsc_core.samples import Array

# A difference must exceed this many standard errors, unless the feature nearly defines the
# cluster: a cluster of two or three rows could otherwise never be explained.
_MIN_STANDARD_ERRORS = 2.75
_DEFINING_SCORE = 0.8


def compute_critical_value(test_count: int) -> float:
    """Return the number of standard errors to exceed, with an approximate Bonferroni correction."""
    return float(np.sqrt(_MIN_STANDARD_ERRORS**2 + 2 * np.log(max(1, test_count))))


def is_significant(scores: Array, standard_errors: Array, test_count: int = 1) -> Array:
    """Return which of `scores`, from 0 to 1, are unlikely to be the best of `test_count` draws."""
    threshold = compute_critical_value(test_count)
    return np.asarray(scores > np.minimum(threshold * standard_errors, _DEFINING_SCORE))


def compute_rank_errors(counts: Array, other_counts: Array) -> Array:
    """Return the standard error of 2 AUC - 1 for two groups from one distribution."""
    return np.asarray(np.sqrt((1 / np.maximum(counts, 1) + 1 / np.maximum(other_counts, 1)) / 3))


@dataclass(frozen=True, slots=True)
class Contrast:
    """Means over rows, for each pair of a stratum and an item that occurs in it.

    Every attribute has the shape (n_pairs,). The mean of an indicator is a share.
    """

    codes: Array
    items: Array
    inside: Array
    outside: Array
    overall: Array

    @classmethod
    def from_sums(cls, strata: Strata, codes: Array, items: Array, sums: Array) -> Self:
        totals, sizes = sums * strata.weights[codes], strata.sizes[codes]
        item_totals = np.bincount(items, totals)[items]
        outside = (item_totals - totals) / np.maximum(strata.row_count - sizes, 1)
        return cls(
            codes, items, sums / strata.counts[codes], outside, item_totals / strata.row_count
        )

    @classmethod
    def from_occurrences(cls, strata: Strata, rows: Array, items: Array) -> Self:
        """Compute shares, where row `strata.rows[rows[i]]` has `items[i]` and no pair repeats."""
        keys, counts = np.unique(items * len(strata.sizes) + strata.codes[rows], return_counts=True)
        items, codes = np.divmod(keys, len(strata.sizes))
        return cls.from_sums(strata, codes, items, counts)

    def compute_standard_errors(self, strata: Strata, mean_squares: Array | None = None) -> Array:
        """Return the pooled standard error of `inside - outside`; shares need no `mean_squares`."""
        variances = (self.overall if mean_squares is None else mean_squares) - self.overall**2
        counts = strata.counts[self.codes]
        inverse_counts = 1 / counts + 1 / np.maximum(len(strata.rows) - counts, 1)
        return np.asarray(np.sqrt(np.abs(variances) * inverse_counts))

    def select_top_pairs(self, strata: Strata, scores: Array, count: int) -> list[list[int]]:
        """Return, per cluster, its `count` pairs with the highest positive `scores`."""
        pairs = np.flatnonzero(scores > 0)
        pairs = pairs[np.lexsort((self.items[pairs], -scores[pairs].round(9), self.codes[pairs]))]
        bounds = np.searchsorted(self.codes[pairs], np.arange(len(strata.sizes))).tolist()
        return [pairs[bounds[i] : bounds[i + 1]][:count].tolist() for i in range(len(bounds) - 1)]
