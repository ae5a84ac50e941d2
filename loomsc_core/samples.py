"""The sample containers that every stage accepts. The client imports this, so it avoids scipy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

type Array = NDArray[Any]
# A NumPy array (n, d), (n, h, w) or (n, h, w, c), perhaps memory-mapped; a scipy CSR array; or a
# `TypedTable`. In an array (n, d), NaN is a missing value.
type Samples = Any

_MAX_MEAN_VALUES = 2**25  # Keeps the means of a large input to about 20 ms.
BOOLEAN_DICTIONARY = np.array(["false", "true"])


ColumnType = Literal["numeric", "categorical", "boolean", "datetime", "text", "identifier"]
DateOrder = Literal["dmy", "mdy"]


class ColumnSchema(BaseModel, frozen=True):
    """The name and type of a column, and the order of day and month if its dates needed one."""

    name: str
    type: ColumnType
    date_order: DateOrder | None = None


@dataclass(frozen=True, slots=True)
class TypedTable:
    """Feature columns of mixed types, stored as one numeric matrix. Identifiers are not features.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_columns)
        Floats, perhaps memory-mapped; NaN is missing. A boolean is 0 or 1, a datetime is days since
        1970-01-01, and a category or a text is an index into its column's dictionary.
    columns : tuple of ColumnSchema
    dictionaries : mapping of column name to ndarray of str
        The distinct values of each categorical and text column. They are sorted, so that `values`
        does not depend on the order of the rows.
    """

    values: Array
    columns: tuple[ColumnSchema, ...]
    dictionaries: Mapping[str, Array] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def ndim(self) -> int:
        return 2

    @property
    def size(self) -> int:
        return self.values.size

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Array | list[int]) -> Self:
        return replace(self, values=self.values[rows])

    def get_dictionary(self, column: int) -> Array:
        """Return the strings that the values of a categorical, text or boolean column index."""
        schema = self.columns[column]
        return BOOLEAN_DICTIONARY if schema.type == "boolean" else self.dictionaries[schema.name]


def get_values(samples: Samples) -> Samples:
    """Return the numeric matrix of a `TypedTable`, and other samples unchanged."""
    return samples.values if isinstance(samples, TypedTable) else samples


def list_column_types(samples: Samples) -> list[ColumnType]:
    """Return the distinct column types, sorted; an array's only type is numeric."""
    is_table = isinstance(samples, TypedTable)
    return sorted({column.type for column in samples.columns}) if is_table else ["numeric"]


def hash_rows(samples: Samples) -> Array:
    """Return a uint64 per row, equal for rows of one array whose values are equal.

    Parameters
    ----------
    samples : Samples of shape (n_samples, ...)
        A chunk of rows; the working memory is a few times its size.

    Returns
    -------
    Array of shape (n_samples,)
        Hashes, for which NaN equals NaN and −0 equals 0.
    """
    samples = get_values(samples)
    if not isinstance(samples, np.ndarray):
        words = _canonicalize_values(samples.data.astype(np.float64)).view(np.uint64)
        sums = np.insert(_mix_words(words, samples.indices).cumsum(), 0, 0)
        return np.asarray(np.diff(sums[samples.indptr]))
    rows = _canonicalize_values(samples.reshape(len(samples), prod(samples.shape[1:])))
    row_bytes = np.ascontiguousarray(rows).view(np.uint8)
    words = np.pad(row_bytes, [(0, 0), (0, -row_bytes.shape[1] % 8)]).view(np.uint64)
    return np.asarray(_mix_words(words, np.arange(words.shape[1])).sum(1))


def _canonicalize_values(values: Array) -> Array:
    if values.dtype.kind != "f":
        return values
    # Extended precision has padding bytes, and adding 0 turns −0 into 0.
    values = (values.astype(np.float64) if values.itemsize > 8 else values) + 0
    values[np.isnan(values)] = np.nan
    return values


def _mix_words(words: Array, positions: Array) -> Array:
    """Scramble each uint64 with its position by SplitMix64's finalizer; 0 stays 0."""
    odd_factors = (2 * positions.astype(np.uint64) + 1) * 0x9E3779B97F4A7C15
    words = (words ^ (words >> 30)) * odd_factors
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        words ^= words >> 29
        words *= factor
    return np.asarray(words ^ (words >> 31))


def compute_feature_means(samples: Samples) -> Array:
    """Return the mean of each flattened feature, over evenly spaced rows for a large input.

    Missing values are skipped. A column of a `TypedTable` that is not a quantity gets NaN.
    """
    rows = get_values(samples)[:: -(-max(1, int(samples.size)) // _MAX_MEAN_VALUES)]
    with np.errstate(over="ignore", invalid="ignore"):
        means = np.asarray(rows.mean(0, dtype=np.float64))
        if isinstance(rows, np.ndarray) and np.isnan(means).any():
            is_observed = ~np.isnan(rows)
            means = rows.sum(0, np.float64, where=is_observed) / is_observed.sum(0)
    means = np.nan_to_num(means.ravel())
    if isinstance(samples, TypedTable):
        means[[x.type not in ("numeric", "datetime") for x in samples.columns]] = np.nan
    return means


def densify_rows(samples: Samples) -> Array:
    """Return `samples` as a NumPy array, copying only sparse input."""
    samples = get_values(samples)
    return np.asarray(samples if isinstance(samples, np.ndarray) else samples.toarray())
