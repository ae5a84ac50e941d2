"""Classify and convert table cells: numbers in any locale, missing values, dates and text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, islice
from math import inf, nan
from typing import Literal

from loomsc_core.errors import InputError
from loomsc_core.readers.messages import format_value
from loomsc_core.readers.schema import Decimal

Cell = object  # A string, or from xlsx and JSON also a number, a date or None.
Kind = Literal["number", "vector", "text", "date", "empty"]

MISSING_TOKENS = (
    "",
    "NA",
    "N/A",
    "NaN",
    "NaT",
    "null",
    "None",
    "<NA>",
    "\\N",
    "?",
    "-",
    ".",
    "#N/A",
    "#DIV/0!",
    "#NUM!",
)
KEYWORD_VALUES = dict.fromkeys(map(str.lower, MISSING_TOKENS), nan) | {"true": 1.0, "false": 0.0}
KEYWORD_VALUES |= {
    "-nan": nan,
    "inf": inf,
    "+inf": inf,
    "infinity": inf,
    "-inf": -inf,
    "-infinity": -inf,
}
MAX_VOTES = 2**13
_MAX_NUMBER_LENGTH = 400  # 1e308 written out.

_PLAIN_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?")
_NUMBER = {
    mark: re.compile(
        rf"""(?P<before>[-+(]?(?:[$€£¥]\ ?-?)?)
        (?=[{mark}]?\d)
        (?P<whole>\d*|[1-9]\d{{0,2}}(?:[{group_mark}\ '’]\d{{3}})+)
        (?:[{mark}](?P<fraction>\d*))?
        (?P<exponent>e[-+]?\d+)?
        (?:\ ?[%$€£¥])?(?P<after>[-)]?)""",
        re.VERBOSE,
    )
    for mark, group_mark in (".,", ",.")
}
# Measurements that laboratories write in place of a number, such as ND (not detected) or <0.1.
CENSORED = re.compile(
    r"[<>≤≥~]=?\s*([-+]?[.,]?\d.*|[a-z]{2,4})|n[./]?[dqr]\.?|n\.a\.?|[bm]dl|b?l?lo[dq]|blq|trace"
    r"|not \w+|undetermined|missing|unknown|error|#[a-z/0]+[!?]",
    re.IGNORECASE,
)
_DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b|\d\d?:\d\d|\d\d?[ -][^\W\d]{3,9}\.?[ -]\d\d"
    r"|[^\W\d]{3,9} \d\d?, \d{4}"
)


def to_number(cell: Cell, decimal: Decimal) -> float | None:
    """Return the cell's number, NaN if it is missing, or None if it is not numeric."""
    if isinstance(cell, str):
        return _parse_number(cell, decimal) if len(cell) < _MAX_NUMBER_LENGTH else None
    if isinstance(cell, int):
        return float(cell) if cell.bit_length() < 1024 else inf
    if isinstance(cell, float):
        return cell
    return nan if cell is None else None


@lru_cache(maxsize=2**14)
def _parse_number(cell: str, decimal: Decimal) -> float | None:
    if decimal == "." and _PLAIN_NUMBER.fullmatch(cell):
        return float(cell)
    text = unicodedata.normalize("NFKC", cell).strip().lower().replace("−", "-")
    if text in KEYWORD_VALUES:
        return KEYWORD_VALUES[text]
    match = _NUMBER[decimal].fullmatch(text)
    if not match or ("(" in match["before"]) != (match["after"] == ")"):
        return None
    integer_part = "".join(filter(str.isdecimal, match["whole"]))
    number = float(f"{integer_part}.{match['fraction'] or 0}{match['exponent'] or ''}")
    return -number if "-" in match["before"] or match["after"] else number


def to_number_any_mark(cell: Cell) -> float | None:
    """Like `to_number`, with either decimal mark."""
    number = to_number(cell, ".")
    return to_number(cell, ",") if number is None else number


def is_blank(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_number(cell: Cell) -> bool:
    number = to_number_any_mark(cell)
    return number is not None and number == number


def is_text(cell: Cell) -> bool:
    """Whether the cell is neither a number nor a missing value."""
    return to_number_any_mark(cell) is None


def is_date(cell: Cell) -> bool:
    return _DATE.match(to_text(cell)) is not None


def is_censored(cell: Cell) -> bool:
    return CENSORED.fullmatch(to_text(cell)) is not None


def to_raw_text(cell: Cell) -> str:
    """Return the cell as an id, with its outer spaces. xlsx stores 7 as 7.0."""
    if isinstance(cell, float):
        return "" if cell != cell else str(cell).removesuffix(".0")
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    # JSON can contain a lone surrogate, which UTF-8 cannot encode.
    return "" if cell is None else str(cell).encode(errors="replace").decode()


def to_text(cell: Cell) -> str:
    """Return the cell as a name or label, without outer spaces."""
    return to_raw_text(cell).strip()


def infer_kind(cells: Iterable[Cell]) -> Kind:
    """Return the most frequent kind among a column's non-missing cells."""
    kinds: Counter[Kind] = Counter({"number": 0})  # First, so that it wins a tie.
    for cell, count in Counter(cells).items():
        number = to_number_any_mark(cell)
        if number is None:
            kinds["date" if is_date(cell) else "text"] += count
        elif number == number:
            kinds["number"] += count
    return kinds.most_common(1)[0][0] if kinds.total() else "empty"


def detect_decimal_mark(
    columns: Sequence[Sequence[Cell]], separator: str | None, reference_mark: Decimal | None
) -> Decimal | None:
    """Detect the decimal mark by a majority of the unambiguous cells.

    Parameters
    ----------
    columns : Sequence[Sequence[Cell]]
        The cells of the numeric columns.
    separator : str | None
        The cell separator, which implies a default mark.
    reference_mark : Decimal | None
        The reference layout's mark, which decides ambiguous cells such as 1,234.

    Returns
    -------
    {".", ","} or None
        None if no cell contains a mark.

    Raises
    ------
    InputError
        If the mark could also be a thousands separator.
    """
    votes: Counter[Decimal] = Counter()
    ambiguous_cells = []
    for cell in islice(filter(_has_mark, chain.from_iterable(columns)), MAX_VOTES):
        if to_number(cell, ",") is None:
            votes["."] += 1
        elif to_number(cell, ".") is None:
            votes[","] += 1
        else:
            ambiguous_cells.append(str(cell))
    if votes:
        return votes.most_common(1)[0][0]
    if not ambiguous_cells or reference_mark:
        return reference_mark if ambiguous_cells else None
    # Locales that separate cells with semicolons use a decimal comma.
    default_mark: Decimal = "," if separator == ";" else "."
    conflicting_cell = next((cell for cell in ambiguous_cells if default_mark not in cell), None)
    if conflicting_cell is None and (separator == "," or not any(map(_has_digit_groups, columns))):
        return default_mark
    example = format_value(conflicting_cell or ambiguous_cells[0])
    message = f"The mark in {example} could be a decimal mark or a thousands separator."
    raise InputError("ambiguous_number", f"{message} Pass decimal=. or decimal=,", "decimal")


def _has_mark(cell: Cell) -> bool:
    return isinstance(cell, str) and ("," in cell or "." in cell) and is_number(cell)


def _has_digit_groups(column: Sequence[Cell]) -> bool:
    """Whether values like 987 occur among many like 1.234, as grouped integers do."""
    has_short_integer = any(
        re.fullmatch(r"-?[1-9]\d{0,2}", to_text(cell)) for cell in column[:1000]
    )
    return has_short_integer and sum(map(_has_mark, column)) >= 5
