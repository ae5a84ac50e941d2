"""What the encoder of a column type provides. `encoders.table.COLUMN_ENCODERS` lists them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from loomsc_core.model.steps import Step
from loomsc_core.samples import Array, TypedTable


@dataclass(frozen=True, slots=True)
class Variable:
    """One series of a column, as the relevance test sees it."""

    column: int
    values: Array  # (n_rows,); NaN is missing.
    is_ordered: bool = True  # False for category indices.
    is_required: bool = False  # Whether the column is kept whatever the test finds.


@dataclass
class ColumnEncoder(Step):
    """Encodes all columns of one type together, as a part of a `TableEncoder`."""

    is_one_hot: ClassVar[bool] = False
    is_embedding: ClassVar[bool] = False

    columns: list[int]  # Indices of the input columns.

    def encode(self, table: TypedTable) -> tuple[Tensor, Array]:
        """Return the features (n, width), NaN where missing, and a mask (n,) of rows with NaN."""
        raise NotImplementedError

    def list_source_columns(self) -> list[int]:
        """Return the index of each feature's input column."""
        return self.columns

    def list_variables(self, table: TypedTable) -> list[Variable]:
        """Return the series whose dependence on other columns decides relevance."""
        raise NotImplementedError

    def drop_columns(self, dropped: Collection[int], table: TypedTable) -> Self:
        """Return an encoder in which the input columns `dropped` have weight 0."""
        return self

    def balance_with(self, others: Array, table: TypedTable) -> Self:
        """Return an embedding's encoder, scaled to weigh as much as the features `others`."""
        return self


class DictionaryCache[Value]:
    """Holds a value per column while the chunks of one table, which share dictionaries, pass."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Array, Value]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()  # A pickled model holds no training data.

    def get_value(self, table: TypedTable, column: int, build: Callable[[Array], Value]) -> Value:
        """Return `build(dictionary)`, calling it only when the column's dictionary has changed."""
        dictionary, entry = table.get_dictionary(column), self._entries.get(column)
        if entry is None or entry[0] is not dictionary:
            entry = self._entries[column] = dictionary, build(dictionary)
        return entry[1]


def get_dictionary_indices(table: TypedTable, column: int) -> Array:
    """Return each row's index into the column's dictionary; −1 where the value is missing."""
    return np.nan_to_num(table.values[:, column], nan=-1).astype(np.int64)
