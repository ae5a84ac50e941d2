"""Matching of a table's columns to those on which a model was fitted."""

from collections.abc import Sequence

import numpy as np

from loomsc_core.errors import InputError
from loomsc_core.samples import Array, ColumnSchema, TypedTable

_STRING_TYPES = ("categorical", "text")
_MAX_LISTED_NAMES = 5


def align_columns(table: TypedTable, columns: Sequence[ColumnSchema]) -> TypedTable:
    """Select columns by name, and convert them to the expected types.

    Raises `InputError` with the code `wrong_columns`.

    Parameters
    ----------
    table : TypedTable of shape (n, d)
        Input rows; columns that are not expected are ignored.
    columns : Sequence[ColumnSchema]
        The expected names and types.

    Returns
    -------
    TypedTable of shape (n, len(columns))
        The same rows.
    """
    if table.columns == tuple(columns):
        return table
    indices = {column.name: index for index, column in enumerate(table.columns)}
    if absent := [column.name for column in columns if column.name not in indices]:
        names = ", ".join(f"{name!r:.60}" for name in absent[:_MAX_LISTED_NAMES])
        message = f"The data lacks {len(absent)} of the model's columns, including {names}."
        raise InputError("wrong_columns", message)
    values, dictionaries = table.values[:, [indices[x.name] for x in columns]], {}
    for index, column in enumerate(columns):
        actual_type = table.columns[indices[column.name]].type
        if column.type in _STRING_TYPES and actual_type in (*_STRING_TYPES, "boolean"):
            dictionaries[column.name] = table.get_dictionary(indices[column.name])
        elif column.type in _STRING_TYPES:
            values = values.astype(np.float64, copy=False)
            dictionaries[column.name], values[:, index] = _format_numbers(values[:, index])
        elif actual_type in _STRING_TYPES and not np.isnan(values[:, index]).all():
            message = f"Column {column.name!r:.60} is {actual_type}, but the model expects "
            raise InputError("wrong_columns", f"{message}{column.type}.")
    return TypedTable(values, tuple(columns), dictionaries)


def _format_numbers(numbers: Array) -> tuple[Array, Array]:
    """Return numeric codes, such as postcodes, as a dictionary and indices into it."""
    distinct, indices = np.unique(numbers, return_inverse=True)
    dictionary = np.array([np.format_float_positional(x, trim="-") for x in distinct])
    return dictionary, np.where(np.isfinite(numbers), indices, numbers)
