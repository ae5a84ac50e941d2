"""Weighted subsamples in which rare clusters are as well represented as large ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from loomsc_core.samples import Array

_MIN_STRATUM_ROWS = 30  # Enough for quartiles, however many clusters share the row budget.


@dataclass(frozen=True, slots=True)
class Strata:
    """Rows grouped by cluster. The last stratum holds the outliers, and may be empty.

    Attributes
    ----------
    rows : ndarray of shape (n_rows,)
        Ascending row numbers: all rows, or a subsample.
    codes : ndarray of shape (n_rows,)
        The stratum of each of `rows`.
    sizes : ndarray of shape (n_clusters + 1,)
        The size of each stratum in the whole input.
    counts : ndarray of shape (n_clusters + 1,)
        The size of each stratum in `rows`.
    """

    rows: Array
    codes: Array
    sizes: Array
    counts: Array

    @classmethod
    def from_labels(cls, labels: Array, cluster_labels: Array) -> Self:
        codes = np.where(labels < 0, len(cluster_labels), np.searchsorted(cluster_labels, labels))
        sizes = np.bincount(codes, minlength=len(cluster_labels) + 1)
        return cls(np.arange(len(labels)), codes, sizes, sizes)

    @property
    def cluster_count(self) -> int:
        return len(self.sizes) - 1

    @property
    def row_count(self) -> int:
        """The number of rows in the whole input."""
        return int(self.sizes.sum())

    @property
    def weights(self) -> Array:
        """Per stratum, the number of input rows that one of `rows` represents."""
        return np.asarray(self.sizes / np.maximum(self.counts, 1))

    @property
    def sample_size(self) -> int | None:
        return len(self.rows) if len(self.rows) < self.row_count else None

    def draw_subsample(self, row_budget: int) -> Self:
        """Return about `row_budget` rows: half in equal parts, half in proportion to size."""
        if len(self.rows) <= row_budget:
            return self
        quotas = row_budget / 2 * (1 / np.count_nonzero(self.sizes) + self.sizes / self.row_count)
        rates = np.maximum(quotas, _MIN_STRATUM_ROWS) / np.maximum(self.counts, 1)
        is_drawn = np.random.default_rng(0).random(len(self.rows)) < rates[self.codes]
        codes = self.codes[is_drawn]
        counts = np.bincount(codes, minlength=len(self.sizes))
        return type(self)(self.rows[is_drawn], codes, self.sizes, counts)

    def list_members(self) -> list[Array]:
        """Return, per cluster, the indices of its members within `rows`."""
        return np.split(np.argsort(self.codes, kind="stable"), np.cumsum(self.counts)[:-1])[:-1]
