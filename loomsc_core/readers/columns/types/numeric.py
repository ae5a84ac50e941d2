"""Numeric columns. Text among numbers is an error, unless the mixture is a set of codes."""

import numpy as np

from loomsc_core.readers.columns.types.categorical import has_codes
from loomsc_core.readers.columns.values import ColumnValues, Encoding
from loomsc_core.readers.tables import strings
from loomsc_core.readers.tables.cells import CENSORED, MAX_VOTES, detect_decimal_mark

_MAX_LEVELS = 10  # Of a scale such as 1, 2, 3, 4+.
_MIN_LEVEL_SHARE, _MIN_LEVEL_COUNT = 0.01, 3  # Rarer text among levels is a typing error.
_MIN_CODE_SHARE = 0.2  # Of the cells that are not numbers, among codes such as 113803 and PC 17599.
_NUMBERS_PER_REMARK = 10  # With more distinct numbers than this per word, the words are remarks.


def matches_column(column: ColumnValues) -> bool:
    """Whether the column holds quantities, even if some cells are invalid."""
    if not column.is_number.any() or has_codes(column):
        return False
    is_text = column.is_present & ~column.is_number
    if not is_text.any():
        return True
    is_censored = is_text & column.match(CENSORED.pattern)
    if (is_censored == is_text).all():
        return True
    text_share = column.compute_share(is_text & ~is_censored)
    number_count, text_count = int(column.is_number.sum()), int(is_text.sum())
    if not column.has_fractions:
        is_frequent = column.counts[is_text].sum() >= _MIN_LEVEL_COUNT
        if number_count <= _MAX_LEVELS and is_frequent and text_share >= _MIN_LEVEL_SHARE:
            return False
        if text_count > _MAX_LEVELS and text_share >= _MIN_CODE_SHARE:
            return False
    return text_share <= 0.5 or number_count > _NUMBERS_PER_REMARK * text_count


def encode_values(column: ColumnValues) -> Encoding:
    """Return the numbers, or raise `not_a_number`."""
    if column.has_native_numbers:
        return Encoding(column.plain_numbers)
    conventions = column.conventions
    if conventions.decimal is None:
        cells = column.keys.filter(column.is_number & column.match(".*[.,].*"))[:MAX_VOTES]
        conventions.decimal = detect_decimal_mark([cells.to_pylist()], conventions.separator, None)
    numbers, is_invalid = strings.parse_numbers(column.keys, conventions.decimal or ".")
    column.reject_values(
        is_invalid,
        "not_a_number",
        f"which is not a number{' with a decimal comma' if conventions.decimal == ',' else ''}. "
        "Correct it, leave the column out with ignore_columns, or set its type with column_types.",
    )
    return Encoding(np.asarray(numbers))
