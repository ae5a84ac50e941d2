"""Locate a table in rows of cells: its titles, header, width, empty rows and footer."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, starmap

from loomsc_core.errors import InputError
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.errors import make_no_samples_error
from loomsc_core.readers.messages import format_value
from loomsc_core.readers.tables.cells import (
    Cell,
    infer_kind,
    is_blank,
    is_censored,
    is_date,
    is_number,
    is_text,
    to_text,
)
from loomsc_core.readers.tables.headers import find_header, make_column_names
from loomsc_core.readers.tables.records import Record, make_record_table
from loomsc_core.readers.tables.rows import (
    count_markup_lines,
    drop_blanks,
    get_modal_width,
    get_trimmed_width,
    has_numbers,
    is_comment,
    is_fence,
)
from loomsc_core.readers.tables.table import (
    Columns,
    Row,
    Table,
    get_head_length,
    iter_batches,
    resolve_decimal_mark,
)

_MAX_TITLE_ROWS = 500
_MAX_FOOTER_ROWS = 50
_MIN_PROSE_WORDS = 4  # In a column of such text, a note cannot be told from a sample.
_FOOTER_START = re.compile(
    r"[*(©]|# |(source|notes?|total|count|rows|records|exported|generated|created|printed|updated"
    r"|copyright|confidential|page|end)\b",
    re.IGNORECASE,
)
_VECTOR = re.compile(r"\[[\s\[]*(-?\d[\d.e+-]*[\s,]+){2}.*\]$", re.DOTALL)


@dataclass
class Grid:
    """The columns of a table, and the rules that its data rows must follow."""

    context: ReadContext
    columns: Columns
    row_noun: str
    first_row: int  # The number in the file of the first row of data.
    min_width: int  # The required number of cells; later columns are empty.

    def iter_body(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield data rows of equal width. Possible footers are held in `context.footer_rows`."""
        pending = self.context.footer_rows
        for number, cells in rows:
            if number < self.first_row:
                continue
            if all(map(is_blank, cells)):
                if cells or len(self.columns.kinds) == 1:  # An empty line has no cells.
                    self.context.add_empty_rows([number])
                continue
            pending.append((number, cells))
            may_be_footer = number > self.first_row and len(pending) <= _MAX_FOOTER_ROWS
            if not (may_be_footer and self.is_footer(cells)):
                yield from starmap(self._pad_row, pending)
                pending.clear()

    def is_footer(self, cells: list[Cell]) -> bool:
        """Whether a row is a note rather than a sample, if no sample follows it."""
        kinds = self.columns.kinds
        if len(cells) >= self.min_width and is_number(cells[-1]) and len(kinds) > 2:
            return False
        first, *rest = drop_blanks(cells)
        if not rest and is_fence(to_text(first)):
            return True
        if kinds[0] != "number" and set(kinds[1:]) <= {"empty"}:  # One column of text.
            return False
        if not is_text(first) or is_censored(first) or (is_date(first) and "date" in kinds):
            return False
        text, position = to_text(first), cells.index(first)
        is_ragged = not self.min_width <= len(cells) <= len(kinds)
        has_values = has_numbers(rest) if "number" in kinds else len(rest) > 0
        if is_ragged and (is_comment(cells) or not has_values):
            return True
        if len(rest) == 1 and len(kinds) > 2:
            return text.endswith(":") or _FOOTER_START.fullmatch(text) is not None
        if rest or position >= len(kinds):
            return False
        # A lone cell may also be a sample whose other values are all missing.
        head = list(map(to_text, self.columns.get_head(position)))
        n_words = sorted(len(cell.split()) for cell in head)[len(head) // 2]
        if kinds[position] == "text" and (n_words >= _MIN_PROSE_WORDS or head.count(text) > 1):
            return False
        is_prose = len(text.split()) > n_words + 1 or _FOOTER_START.match(text)
        return kinds[position] != "text" or bool(is_prose) or not any(map(str.isalnum, text))

    def _pad_row(self, number: int, cells: list[Cell]) -> Row:
        width = len(self.columns.kinds)
        if len(cells) < self.min_width or not all(map(is_blank, cells[width:])):
            raise InputError(
                "ragged_row",
                f"{self.row_noun.capitalize()} {number:,} (starting {format_value(cells[0])}) has "
                f"{len(cells):,} values where the table has {self.min_width:,} columns. "
                "Complete or remove it, and put quotes around text that holds the separator.",
            )
        return number, cells if len(cells) == width else (cells + [""] * width)[:width]


def make_grid_table(context: ReadContext, rows: Iterator[Row], row_noun: str) -> Table:
    """Build a table from untyped rows that may have titles and a header.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    rows : Iterator[Row]
        Each row's number in the file, and its cells.
    row_noun : str
        The format's term for a row in messages.

    Returns
    -------
    Table
        It consumes `rows` when its batches are read.
    """
    head = read_head(context, rows)
    grid = detect_grid(context, head, row_noun)
    rows = chain(head, rows)
    read_batches = partial(iter_batches, context, grid.iter_body(rows))
    return make_vector_table(grid, rows) or Table(grid.columns, row_noun, read_batches)


def make_vector_table(grid: Grid, rows: Iterable[Row]) -> Table | None:
    """Return the table if some of its cells are vectors in text form, as pandas writes them."""
    columns = grid.columns
    texts = [position for position, kind in enumerate(columns.kinds) if kind == "text"]
    vectors = [p for p in texts if _VECTOR.match(to_text(columns.get_head(p)[0]))]
    names = columns.get_unique_names()

    def make_record(number: int, cells: list[Cell]) -> tuple[int, Record]:
        for position in vectors:
            cells[position] = re.findall(r"[^\s,\[\]]+", to_text(cells[position])) or None
        return number, dict(zip(names, cells, strict=True))

    records = starmap(make_record, grid.iter_body(rows))
    return make_record_table(grid.context, records, grid.row_noun) if vectors else None


def read_head(context: ReadContext, rows: Iterator[Row]) -> list[Row]:
    """Consume and return the first non-blank rows: any titles, and enough data for inference."""
    head: list[Row] = []
    n_data_rows = 0
    for number, cells in rows:
        if not all(map(is_blank, cells)):
            context.check_shape((0, len(cells)))
            head.append((number, cells))
            n_data_rows += len(head) > _MAX_TITLE_ROWS or has_numbers(cells)
            if n_data_rows >= get_head_length(len(cells)):
                break
        elif cells:
            context.add_empty_rows([number])
    return head


def detect_grid(context: ReadContext, head: list[Row], row_noun: str) -> Grid:
    """Detect the header, width, column kinds and decimal mark.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    head : list[Row]
        The result of `read_head`.
    row_noun : str
        The format's term for a row in messages.

    Returns
    -------
    Grid
        The table's structure.
    """
    rows = [cells for _, cells in head]
    offset = count_markup_lines("".join(map(to_text, row)) for row in rows)
    header, start = find_header(context, rows[offset:]) if rows[offset:] else (None, 0)
    header, start = None if header is None else header + offset, start + offset
    if not (body := rows[start:]):
        raise make_no_samples_error()
    titles = [row for index, row in enumerate(head[:start]) if index != header]
    context.reading.skipped_rows, context.reading.header = len(titles), header is not None
    context.warn("title_rows", "Title rows were skipped: {}.", format_rows(row_noun, titles))
    width, names = get_modal_width(body), None
    if header is not None:
        names = make_column_names(rows[header], body, width)
        width = len(names)
    elif start > offset and context.options.header is None and context.reading.separator == ",":
        _check_split_decimals(rows[start - 1], body)
    cells = list(zip(*((row + [""] * width)[:width] for row in body), strict=True))
    kinds = list(map(infer_kind, cells))
    min_width = get_trimmed_width(names) if names else width
    while min_width < width and any(kind != "empty" for kind in kinds[min_width:]):
        min_width += 1
    while not names and min_width > 1 and all(map(is_blank, cells[min_width - 1])):
        min_width -= 1
    resolve_decimal_mark(context, [cells[p] for p, kind in enumerate(kinds) if kind == "number"])
    last_heading = head[start - 1][0] if start else 0
    context.empty_rows = {number for number in context.empty_rows if number > last_heading}
    columns = Columns(names, kinds, cells.__getitem__)
    return Grid(context, columns, row_noun, head[start][0], min_width)


def format_rows(row_noun: str, rows: list[Row]) -> Iterator[str]:
    """Yield each row's number and first non-blank cell, for a message."""
    return (f"{row_noun} {number:,} ({format_value(drop_blanks(row)[0])})" for number, row in rows)


def _check_split_decimals(title: list[Cell], body: list[list[Cell]]) -> None:
    """Raise for 1,5,2,5 below a,b, which may be two numbers and not four columns with a title."""
    are_integers = all(to_text(cell).lstrip("-").isdecimal() for row in body for cell in row)
    if are_integers and len(body[0]) == 2 * len(title):
        raise InputError(
            "ambiguous_number",
            f"The rows have twice as many values as the line above ({format_value(title[0])}) has "
            "names. If commas mark decimals, separate the columns with semicolons or put the "
            "numbers in quotes. If that line is a title, pass header=false.",
            "header",
        )
