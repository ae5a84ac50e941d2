"""Boolean columns: yes and no, true and false, or their initials."""

import numpy as np

from loomsc_core.readers.columns.values import ColumnValues, Encoding
from loomsc_core.readers.tables.strings import map_strings, match_any

_TRUE_WORDS = {"true", "yes", "wahr", "ja", "vrai", "oui", "verdadero", "sí"}
_FALSE_WORDS = {"false", "no", "falsch", "nein", "faux", "non", "falso"}
_WORDS, _DIGITS = _TRUE_WORDS | _FALSE_WORDS, {"0", "1", "0.0", "1.0"}
_INITIALS = ({"t", "f"}, {"y", "n"})
_NUMBERS = dict.fromkeys([*_TRUE_WORDS, "t", "y", "1", "1.0"], 1.0)
_NUMBERS |= dict.fromkeys([*_FALSE_WORDS, "f", "n", "0", "0.0"], 0.0)


def matches_column(column: ColumnValues) -> bool:
    """Whether all values are boolean. A column of 0 and 1 is numeric; f alone may mean female."""
    if (column.is_present & ~match_any(column.keys, _NUMBERS)).any():
        return False
    keys = set(column.keys.filter(column.is_present).to_pylist())
    return bool(keys & _WORDS) or keys - _DIGITS in _INITIALS


def encode_values(column: ColumnValues) -> Encoding:
    """Return 0 or 1. At prediction, another answer is like an unseen category, and missing."""
    numbers = map_strings(column.keys, _NUMBERS)
    if not column.is_for_prediction:
        problem = "which is not yes, no, true, false, 1 or 0. Correct it, or change column_types."
        column.reject_values(column.is_present & np.isnan(numbers), "not_a_boolean", problem)
    return Encoding(numbers)
