"""The column types. To add one, write a module like `ColumnTypeModule` and add it to `_MODULES`."""

from typing import Protocol

from loomsc_core.readers.columns.types import boolean, categorical, dates, identifier, numeric, text
from loomsc_core.readers.columns.values import ColumnValues, Encoding
from loomsc_core.samples import ColumnType


class ColumnTypeModule(Protocol):
    def matches_column(self, column: ColumnValues) -> bool:
        """Whether the column has this type, given that it has none that is registered earlier."""

    def encode_values(self, column: ColumnValues) -> Encoding:
        """Return a number for each distinct value, or raise InputError for an invalid one."""


_MODULES: dict[ColumnType, ColumnTypeModule] = {
    "datetime": dates,
    "boolean": boolean,
    "numeric": numeric,
    "text": text,
    "identifier": identifier,
    "categorical": categorical,
}


def infer_type(
    column: ColumnValues, declared_type: ColumnType | None = None, is_feature: bool = False
) -> ColumnType:
    """Infer a column's type from its name and all of its values, whatever their order.

    Parameters
    ----------
    column : ColumnValues
        The column.
    declared_type : ColumnType, optional
        The type that the file declares. Only the name of an identifier overrides it.
    is_feature : bool
        Whether the column must be a feature, and so cannot be an identifier.

    Returns
    -------
    ColumnType
        The first registered type that matches; numeric for a column without values.
    """
    if not column.present_count:
        return declared_type or "numeric"
    if not is_feature and identifier.is_named_identifier(column):
        return "identifier"
    candidates = (name for name in _MODULES if not (is_feature and name == "identifier"))
    return declared_type or next(n for n in candidates if _MODULES[n].matches_column(column))


def encode_column(column: ColumnValues, column_type: ColumnType) -> Encoding:
    """Convert a column to a type.

    Parameters
    ----------
    column : ColumnValues
        The column. Its `conventions` receive those that were detected.
    column_type : ColumnType
        The type to convert to.

    Returns
    -------
    Encoding
        Its numbers have the shape (n_rows,).

    Raises
    ------
    InputError
        If a cell is invalid or ambiguous as a value of `column_type`.
    """
    numbers, dictionary = _MODULES[column_type].encode_values(column)
    return Encoding(numbers[column.codes], dictionary)
