"""Categorical columns: repeated values and codes, in any letter case and spacing."""

import numpy as np
import pyarrow.compute as pc

from loomsc_core.readers.columns.values import ColumnValues, Encoding, encode_dictionary
from loomsc_core.readers.tables import names, strings

LITERAL_TOKENS = ["none", "na", "-"]  # The missing tokens that can be categories.
_REDUNDANT_ENDING = r"^(-?\d+)[.,]0$|([^\d\s.])\.$"  # Of 7.0, as pandas writes 7, and of "agree."


def has_codes(column: ColumnValues) -> bool:
    """Whether the column's numbers are codes: by its name, or by leading zeros as in 02134."""
    if names.is_postcode_name(column.hint):
        return True
    if names.is_code_name(column.hint):
        return not column.has_fractions
    if column.has_native_numbers or not column.match(r"0\d+").any():
        return False
    # A quantity that is padded with zeros to a fixed width is told by its value 0.
    is_code = column.match(r"\d*[1-9]\d*")
    lengths = np.asarray(pc.binary_length(column.keys))[column.is_number]
    return bool(is_code[column.is_number].all() and np.ptp(lengths) == 0)


def matches_column(column: ColumnValues) -> bool:
    """Any column that has no other type is categorical."""
    return True


def _find_literal_tokens(column: ColumnValues) -> list[str]:
    """None is an answer, NA is a region among codes such as EU, and - is the opposite of +."""
    spellings = pc.utf8_trim_whitespace(column.texts.filter(column.is_present))
    code_pattern = "(?i)[a-z]{2,5}" if names.is_region_name(column.hint) else "[A-Z]{2,5}"
    has_region_codes = (
        strings.match_pattern(spellings, code_pattern).all() and column.match("[a-z]{2}").sum() > 1
    ) or column.match("emea|apac|latam").any()
    is_literal = (True, has_region_codes, column.match(r"\+").any())
    return [token for token, flag in zip(LITERAL_TOKENS, is_literal, strict=True) if flag]


def encode_values(column: ColumnValues) -> Encoding:
    """Return indices into the sorted categories, which are in lower case with single spaces."""
    conventions = column.conventions
    if conventions.literal_tokens is None:
        conventions.literal_tokens = _find_literal_tokens(column)
    is_present = column.is_present | strings.match_any(column.keys, conventions.literal_tokens)
    keys = pc.replace_substring_regex(column.keys, r"\s+", " ")
    keys = pc.replace_substring_regex(keys, _REDUNDANT_ENDING, r"\1\2")
    return encode_dictionary(keys, is_present)
