"""Predicates and measures of whole rows of cells."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile

from loomsc_core.readers.tables.cells import Cell, is_blank, is_number, is_text, to_text

_FENCE = re.compile(r"```+[\w-]*")
_SEPARATOR_HINT = re.compile(r"(?i)sep=\W?")  # Excel's first line. A parser consumes the separator.


def is_fence(text: str) -> bool:
    """Whether a line opens or closes a Markdown code block."""
    return _FENCE.fullmatch(text.strip()) is not None


def count_markup_lines(lines: Iterable[str]) -> int:
    """Count the leading code fences and `sep=` hints, which are neither header nor data."""

    def is_markup(line: str) -> bool:
        return is_fence(line) or _SEPARATOR_HINT.fullmatch(line.strip().strip('"')) is not None

    return sum(1 for _ in takewhile(is_markup, lines))


def has_numbers(cells: Iterable[Cell]) -> bool:
    return any(map(is_number, cells))


def get_trimmed_width(cells: Sequence[Cell]) -> int:
    """Return the length of a row without its trailing blank cells."""
    return len(cells) - sum(1 for _ in takewhile(is_blank, reversed(cells)))


def drop_blanks(cells: Iterable[Cell]) -> list[Cell]:
    return [cell for cell in cells if not is_blank(cell)]


def is_comment(cells: list[Cell]) -> bool:
    return to_text(cells[0]).startswith("#") and is_text(cells[0])


def get_modal_width(rows: list[list[Cell]]) -> int:
    votes: Counter[int] = Counter()
    for row in rows:
        votes[len(row)] += 1 + len(row) * (has_numbers(row) and not is_comment(row))
    return votes.most_common(1)[0][0]
