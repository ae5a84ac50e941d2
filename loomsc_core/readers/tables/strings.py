"""Vectorized operations on columns of cells, held as Arrow strings."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loomsc_core.readers.schema import Decimal
from loomsc_core.readers.tables.cells import KEYWORD_VALUES
from loomsc_core.samples import Array

# The grammar of `cells.to_number`, for RE2.
_MAGNITUDES = {
    mark: rf"(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group_mark} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    r"(?:e[-+]?\d+)?(?: ?[%$€£¥])?"
    for mark, group_mark in (".,", ",.")
}
_CURRENCY = r"(?:[$€£¥] ?-?)?"
_NUMBERS = {
    mark: rf"[-+]?{_CURRENCY}{magnitude}-?|\({_CURRENCY}{magnitude}\)"
    for mark, magnitude in _MAGNITUDES.items()
}


def to_mask(flags: pa.Array) -> Array:
    """Return Arrow booleans as a NumPy mask, in which null is False."""
    return np.asarray(flags.fill_null(False))


def match_pattern(strings: pa.Array, pattern: str) -> Array:
    """Return the mask of the strings that match an RE2 pattern in full."""
    return to_mask(pc.match_substring_regex(strings, f"^(?:{pattern})$"))


def match_any(strings: pa.Array, choices: Collection[str]) -> Array:
    """Return the mask of the strings that are among `choices`."""
    return to_mask(pc.is_in(strings, pa.array(list(choices), strings.type)))


def map_strings(strings: pa.Array, numbers: dict[str, float]) -> Array:
    """Return the number of each string, or NaN if it is not a key of `numbers`."""
    indices = pc.index_in(strings, pa.array(list(numbers), strings.type)).fill_null(len(numbers))
    return np.asarray(np.array([*numbers.values(), np.nan])[np.asarray(indices)])


def is_ascii(strings: pa.Array) -> bool:
    return bool(to_mask(pc.string_is_ascii(strings)).all())


def normalize_strings(strings: pa.Array) -> pa.Array:
    """Return the strings in Unicode's NFKC form and lower case, without outer spaces."""
    if is_ascii(strings):
        return pc.ascii_lower(pc.ascii_trim_whitespace(strings))
    keys = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(strings, "NFKC")))
    return pc.replace_substring(keys, "−", "-")


def match_numbers(keys: pa.Array) -> Array:
    """Return the mask of the normalized strings that are numbers with either decimal mark."""
    return match_pattern(keys, "|".join([*_NUMBERS.values(), "[-+]?inf(?:inity)?"]))


def parse_numbers(keys: pa.Array, decimal: Decimal) -> tuple[Array, Array]:
    """Apply `cells.to_number` to a column.

    Parameters
    ----------
    keys : pyarrow.Array
        The result of `normalize_strings`, without nulls.
    decimal : {".", ","}
        The decimal mark.

    Returns
    -------
    numbers : ndarray of shape (n_strings,)
        NaN where a string is missing or invalid.
    is_invalid : ndarray of shape (n_strings,)
    """
    numbers, is_number = map_strings(keys, KEYWORD_VALUES), match_pattern(keys, _NUMBERS[decimal])
    text = keys.filter(is_number)
    digits = pc.utf8_trim(text, "-+()$€£¥% ")
    for group_mark in ("," if decimal == "." else ".", " ", "'", "’"):
        digits = pc.replace_substring(digits, group_mark, "")
    magnitudes = np.asarray(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
    numbers[is_number] = np.where(match_pattern(text, r"\D*[-(].*|.*-"), -magnitudes, magnitudes)
    return numbers, ~(is_number | match_any(keys, KEYWORD_VALUES))
