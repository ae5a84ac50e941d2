"""Keeping text in a CSV file from being evaluated by a spreadsheet."""

from typing import Any

# Text that a spreadsheet would run as a formula; a number, however it is formatted, is not.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^ *[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?%? *$"


def escape_formulas(table: Any) -> Any:
    """Return the Arrow table with an apostrophe before each formula, in cells and in headers."""
    import pyarrow as pa

    columns = []
    for column in table.columns:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        is_text = column.type in (pa.string(), pa.large_string(), pa.string_view())
        columns.append(_escape_cells(column.cast(pa.string())) if is_text else column)
    return pa.table(columns, _escape_cells(pa.array(table.column_names)).to_pylist())


def _escape_cells(cells: Any) -> Any:
    from pyarrow import compute

    is_formula = compute.match_substring_regex(cells, _FORMULA)
    if not compute.any(is_formula).as_py():
        return cells
    is_formula = compute.and_not(is_formula, compute.match_substring_regex(cells, _NUMBER))
    return compute.if_else(is_formula, compute.binary_join_element_wise("'", cells, ""), cells)
