"""One-hot encoding of categorical and boolean columns."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from math import sqrt
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.preprocessing.columns import (
    ColumnEncoder,
    DictionaryCache,
    Variable,
    get_dictionary_indices,
)
from loomsc_core.samples import BOOLEAN_DICTIONARY, Array, TypedTable

_GAIN = sqrt(2)  # Two categories are then 2 apart, like two modes of a standardized number.
_MIN_LEVEL_FRACTION = 0.002  # Of the rows; rarer categories share one level.
_MIN_LEVELS, _MAX_LEVELS, _MAX_TOTAL_LEVELS = 8, 64, 1024  # Per column, and of the table.


@dataclass
class CategoricalEncoder(ColumnEncoder):
    """Centered one-hot features. A category that the fit did not see is missing."""

    is_one_hot: ClassVar[bool] = True

    levels: list[dict[str, int]]  # Per column, from each normalized category to its level.
    frequencies: Tensor  # Of each level of each column.

    def __post_init__(self) -> None:
        self._lookups = DictionaryCache[Array]()

    def encode(self, table: TypedTable) -> tuple[Tensor, Array]:
        levels, widths = self._find_levels(table), self._list_widths()
        one_hot = np.zeros((len(table), sum(widths)), np.float32)
        offsets = np.cumsum([0, *widths])[:-1]
        np.put_along_axis(one_hot, levels.clip(0) + offsets, 1, axis=1)
        if (is_missing := levels < 0).any():
            one_hot[is_missing.repeat(widths, 1)] = np.nan
        features = torch.as_tensor(one_hot, device=self.frequencies.device)
        return features.sub_(self.frequencies).mul_(_GAIN), is_missing.any(1)

    def list_source_columns(self) -> list[int]:
        return list(np.repeat(self.columns, self._list_widths()).tolist())

    def list_variables(self, table: TypedTable) -> list[Variable]:
        levels = self._find_levels(table).T
        return [
            Variable(column, np.where(values < 0, np.nan, values), is_ordered=False)
            for column, values in zip(self.columns, levels, strict=True)
        ]

    def drop_columns(self, dropped: Collection[int], table: TypedTable) -> Self:
        kept = [index for index, column in enumerate(self.columns) if column not in dropped]
        features = [i for i, x in enumerate(self.list_source_columns()) if x not in dropped]
        return replace(
            self,
            columns=[self.columns[index] for index in kept],
            levels=[self.levels[index] for index in kept],
            frequencies=self.frequencies[features],
        )

    def _list_widths(self) -> list[int]:
        # The mappings are in order of level.
        return [1 + next(reversed(levels.values()), 0) for levels in self.levels]

    def _find_levels(self, table: TypedTable) -> Array:
        """Return the levels (n, n_columns); −1 is missing or unseen."""
        result = np.empty((len(table), len(self.columns)), np.int64)
        for index, (column, levels) in enumerate(zip(self.columns, self.levels, strict=True)):
            lookup = self._lookups.get_value(table, column, partial(_build_lookup, levels))
            result[:, index] = lookup[_get_category_indices(table, column)]
        return result


def _get_category_indices(table: TypedTable, column: int) -> Array:
    indices = get_dictionary_indices(table, column)
    return indices.clip(-1, 1) if table.get_dictionary(column) is BOOLEAN_DICTIONARY else indices


def _normalize_category(category: str) -> str:
    return category.strip().casefold()


def _build_lookup(levels: dict[str, int], dictionary: Array) -> Array:
    """Return the level of each dictionary entry, and a last −1 for the missing index −1."""
    return np.array([*(levels.get(_normalize_category(x), -1) for x in dictionary.tolist()), -1])


def fit_categorical_encoder(
    table: TypedTable, columns: list[int], context: FitContext
) -> CategoricalEncoder:
    """Give each frequent category a level, and all rare categories of a column one more.

    Parameters
    ----------
    table : TypedTable of shape (n, d)
        Rows from which the frequencies are estimated.
    columns : list[int]
        Indices of the categorical and boolean columns.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    CategoricalEncoder
        The fitted step; its levels are in order of descending frequency.
    """
    max_levels = min(_MAX_LEVELS, max(_MIN_LEVELS, _MAX_TOTAL_LEVELS // len(columns)))
    levels, frequencies = [], []
    for column in columns:
        indices = _get_category_indices(table, column)
        used, used_counts = np.unique(indices[indices >= 0], return_counts=True)
        counts = Counter[str]()
        for name, count in zip(
            table.get_dictionary(column)[used], used_counts.tolist(), strict=True
        ):
            counts[_normalize_category(name)] += count
        ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        sizes = np.array([count for _, count in ranked])
        n_frequent = int((sizes >= _MIN_LEVEL_FRACTION * len(table)).sum())
        ranks = np.arange(len(ranked)).clip(max=min(n_frequent, max_levels - 1))
        levels.append(dict(zip((name for name, _ in ranked), ranks.tolist(), strict=True)))
        frequencies.append(np.bincount(ranks, sizes, 1) / max(1, counts.total()))
    tensor = context.to_tensor(np.concatenate(frequencies).astype(np.float32))
    return CategoricalEncoder(columns, levels, tensor)
