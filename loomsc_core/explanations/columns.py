"""One view of the columns of a `TypedTable` or a plain array, for profiles and rules."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loomsc_core.explanations.base import ClusteredSamples
from loomsc_core.explanations.formatting import SECONDS_PER_DAY, format_datetime, truncate_text
from loomsc_core.explanations.schemas import Value
from loomsc_core.samples import Array, ColumnType, TypedTable

# An array with more unnamed columns is an embedding or an image, whose columns mean nothing.
_MAX_UNNAMED_COLUMNS = 32


@dataclass(frozen=True, slots=True)
class Column:
    """A column of `samples`, whose cells are numbers, dictionary indices or seconds since 1970."""

    index: int
    name: str
    type: ColumnType
    dtype: Any
    dictionary: Array | None = None

    def decode_cell(self, cell: float) -> Value:
        if self.dictionary is not None:
            return truncate_text(str(self.dictionary[int(cell)]))
        if self.type == "datetime":
            return format_datetime(cell)
        return bool(cell) if self.type == "boolean" else self.restore_number(cell)

    def restore_number(self, cell: float) -> float:
        """Return the number as it was typed: 0.1 for the float32 0.10000000149."""
        return float(str(self.dtype(cell)))


def list_columns(data: ClusteredSamples) -> list[Column]:
    """Return the columns that can explain a cluster by their values, which excludes text."""
    samples = data.samples
    dtype = np.float32 if data.matrix.dtype == np.float32 else np.float64
    if isinstance(samples, TypedTable):
        schemas = [(column.name, column.type) for column in samples.columns]
    elif data.feature_names is not None or samples.shape[1] <= _MAX_UNNAMED_COLUMNS:
        schemas = [(get_feature_name(data, index), "numeric") for index in range(samples.shape[1])]
    else:
        return []
    return [
        Column(
            index,
            truncate_text(name),
            column_type,
            dtype if column_type == "numeric" else np.float64,
            samples.dictionaries[name] if column_type == "categorical" else None,
        )
        for index, (name, column_type) in enumerate(schemas)
        if column_type not in ("text", "identifier") and data.is_feature_used(name)
    ]


def get_feature_name(data: ClusteredSamples, index: int) -> str:
    return f"column {index}" if data.feature_names is None else str(data.feature_names[index])


def load_cells(data: ClusteredSamples, columns: list[Column], rows: Array) -> Array:
    """Return float64 cells of shape (n_columns, n_rows). `rows` must be ascending."""
    matrix, indices = data.matrix, [column.index for column in columns]
    if not isinstance(matrix, np.ndarray):
        block = matrix[rows][:, indices].toarray()
    elif rows[-1] - rows[0] + 1 == len(rows):  # A slice is several times as fast as a gather.
        block = matrix[rows[0] : rows[-1] + 1][:, indices]
    else:
        block = matrix[np.ix_(rows, indices)]
    cells = np.ascontiguousarray(block.T, np.float64)
    is_datetime = np.array([column.type == "datetime" for column in columns], bool)
    # Days are inexact; a cell that equals a printed threshold must compare as equal.
    cells[is_datetime] = np.round(cells[is_datetime] * SECONDS_PER_DAY, 3)
    return cells
