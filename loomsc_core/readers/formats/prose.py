"""Distinguish lines of prose from the rows of a table."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median

from loomsc_core.readers.tables.cells import is_number

_MIN_WORDS = 2  # In the median line.
_MAX_NAME_WORDS = 3  # In a column's name, or the median cell of a table of categories.
_MAX_NUMERIC_SHARE = 1 / 3  # Of the words in the median line.
_MIN_REGULAR_SHARE = 0.9  # Of a table's rows that have the same width; the rest may be titles.
_MIN_SEPARATED_SHARE = 0.6  # Of a ragged table's rows that have an unpadded separator.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # Thai to Chinese.
_WORD = re.compile(rf"[{_UNSPACED}]{{1,3}}|[^\s,;|{_UNSPACED}]+")
# In prose, a space follows a comma or a semicolon, unless it groups digits or the script has none.
_SEPARATOR = re.compile(
    rf"\S *\t|\||\S {{3,}}\S|(?<![{_UNSPACED}])(?!(?<=\d),\d{{3}}(?!\d))[,;](?![\"'”’]?(\s|$))"
)
_JSON = re.compile(r"""\s*(\{\s*("|$)|\[\s*([\[{"]|$))""")


def count_words(text: str) -> int:
    """Count words, or runs of three characters in scripts that have no spaces."""
    return len(_WORD.findall(text))


def is_name(text: str) -> bool:
    """Whether `text` is short enough for a column's name, and does not end as a sentence does."""
    return count_words(text) <= _MAX_NAME_WORDS and not re.search(r"[.!?。！？]\W*$", text)


def is_numeric(lines: Iterable[str]) -> bool:
    """Whether numbers make up much of the median line."""
    rows = filter(None, map(_WORD.findall, lines))
    shares = [sum(map(is_number, words)) / len(words) for words in rows]
    return bool(shares) and median(shares) > _MAX_NUMERIC_SHARE


def has_words(lines: Sequence[str]) -> bool:
    """Whether the median line has several words, and few of them are numbers."""
    return median(map(count_words, lines)) >= _MIN_WORDS and not is_numeric(lines)


def has_columns(lines: Sequence[str], is_strict: bool = False) -> bool:
    """Whether lines, none of them blank, are JSON or rows of cells.

    With `is_strict`, only separators that prose does not have are evidence.
    """
    if any(map(_JSON.match, lines[:3])) and re.search(r'"\s*[:,\]]|\[[\s\d.-]+,', "".join(lines)):
        return True
    # A quoted cell may span lines, and its separators are text.
    text = re.sub(r'(?<![^\s,;|])"(?:[^"]|"")*+"(?=[,;|\t\n]|$)', "text", "\n".join(lines))
    records = text.split("\n")
    n_separated = sum(bool(_SEPARATOR.search(record)) for record in records)
    if n_separated > _MIN_SEPARATED_SHARE * len(records):
        return True
    return not is_strict and any(_has_regular_columns(records, mark) for mark in ",; ")


def _has_regular_columns(records: list[str], separator: str) -> bool:
    """Whether rows have one width, and a header, short cells or a column of numbers."""
    rows = [record.split(separator.strip() or None) for record in records]
    width, n_regular = Counter(map(len, rows)).most_common(1)[0]
    has_header = separator != " " and len(rows[0]) > 1 and all(map(is_name, rows[0]))
    if has_header and all(count_words(cell) == 1 for cell in rows[0]):
        # Rows that are wider than their header have unquoted separators in their text.
        return sum(len(row) >= len(rows[0]) for row in rows) >= _MIN_REGULAR_SHARE * len(rows)
    if width < 2 or n_regular < _MIN_REGULAR_SHARE * len(rows):
        return False
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    lengths = [median(map(count_words, column)) for column in columns]
    if separator == " ":  # A template has words that every line repeats.
        if len(rows) < 3 or any(len(set(column[1:])) == 1 for column in columns):
            return False
    elif has_header or max(lengths) <= _MAX_NAME_WORDS:
        return True
    return any(2 * sum(map(is_number, column)) > len(column) for column in columns)
