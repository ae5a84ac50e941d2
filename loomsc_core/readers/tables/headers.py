"""Find a table's header among its first rows, and the titles and units around it."""

from itertools import starmap, takewhile
from statistics import median_high

import numpy as np

from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.messages import format_values
from loomsc_core.readers.tables import names
from loomsc_core.readers.tables.cells import (
    Cell,
    infer_kind,
    is_blank,
    is_censored,
    is_date,
    is_number,
    is_text,
    to_number_any_mark,
    to_text,
)
from loomsc_core.readers.tables.rows import (
    drop_blanks,
    get_modal_width,
    get_trimmed_width,
    has_numbers,
    is_comment,
)
from loomsc_core.samples import Array

_PROBE_ROWS = 24  # Data rows that a candidate header is compared with.
_PROBE_COLUMNS = 32
_MIN_PROSE_WORDS = 4
_MAX_TEXT_TITLES = 5
_YEAR_RANGE, _MAX_YEAR_STEP = (1800, 2100), 10


def find_header(context: ReadContext, rows: list[list[Cell]]) -> tuple[int | None, int]:
    """Find the header and the first data row.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    rows : list[list[Cell]]
        The first non-blank rows.

    Returns
    -------
    tuple
        The header's index in `rows`, or None, and the index of the first data row.
    """
    width = get_modal_width(rows)
    full_rows = [row for row in rows if len(row) == width]
    data_rows = list(filter(has_numbers, full_rows))
    if 2 * sum(map(has_numbers, full_rows[len(full_rows) // 2 :])) < len(full_rows) // 2 + 1:
        data_rows = full_rows
    data_rows = data_rows[len(data_rows) // 2 :][:_PROBE_ROWS]
    kinds = [infer_kind(column) for column in zip(*data_rows, strict=True)]
    if "number" not in kinds:
        return _find_text_header(context, rows, width)
    numeric = {position for position, kind in enumerate(kinds) if kind == "number"}
    n_nonempty = sum(kind != "empty" for kind in kinds)

    def get_numeric_cells(row: list[Cell]) -> list[Cell]:
        return drop_blanks(cell for position, cell in enumerate(row) if position in numeric)

    def is_text_row(row: list[Cell]) -> bool:
        """Whether the row has no number, or more text than numbers in the numeric columns."""
        cells = get_numeric_cells(row)
        return sum(map(is_text, cells)) > sum(map(is_number, cells)) or not has_numbers(row)

    def is_censored_sample(row: list[Cell]) -> bool:
        """Whether the row is a sample with ND, <0.1 or NA in the numeric columns."""
        cells = get_numeric_cells(row)
        markers = [cell for cell in cells if not is_number(cell) and to_text(cell) != "-"]
        is_full = len(row) == width and len(cells) > len(numeric) / 2
        return is_full and bool(markers) and all(is_censored(c) or not is_text(c) for c in markers)

    def is_sample_cell(position: int, cell: Cell) -> bool:
        """Whether the cell could occur in a sample but not in a row of units."""
        if position in numeric or is_blank(cell):
            return is_number(cell) or is_censored(cell)
        return to_text(cell)[-1].isdigit() or any(cell in row[position:][:1] for row in data_rows)

    def is_units_row(row: list[Cell]) -> bool:
        has_units = any(map(is_text, get_numeric_cells(row)))
        return _is_rule(row) or (has_units and not any(starmap(is_sample_cell, enumerate(row))))

    def is_text_sample(row: list[Cell]) -> bool:
        """Whether a row without numbers is a sample, as in red,,NA or small,5more,more."""
        if len(row) != width or has_numbers(row) or len(drop_blanks(row)) < 2:
            return False
        return _score_as_sample(row, [other for other in full_rows if other != row]) > 0

    def is_title(row: list[Cell]) -> bool:
        first, *rest = drop_blanks(row)
        if is_censored_sample(row) and not (context.options.header and row is rows[0]):
            return False
        if is_text_sample(row) and row is not rows[0]:
            return False
        if not has_numbers(row):
            return (row is not rows[0] and _is_rule(row)) or any(map(is_text, row))
        if len(rest) == 1 and is_text(first) and (n_nonempty > 2 or row.index(first) in numeric):
            return True  # A key and its value.
        return is_text_row(row) or (is_comment(row) and len(row) != width)

    def score_header(index: int) -> tuple[bool, int]:
        # Of group names, column names and units, the column names have the most distinct values.
        return get_trimmed_width(rows[index]) <= width + 1, len(set(drop_blanks(rows[index])))

    titles = list(takewhile(is_title, rows[:-1]))
    candidates = [
        index
        for index, row in enumerate(titles)
        if len(drop_blanks(row)) + is_blank(row[0]) > n_nonempty / 2 and is_text_row(row)
        if not (index == 0 and is_text_sample(row))
        if not (context.reading.separator == " " and len(row) > width + (row[0] == "#"))
        if not (is_comment(row) and len(row) - (row[0] == "#") != width)
    ]
    if candidates and context.options.header is not False:
        header = max(candidates, key=score_header)
        start = header + 1
        while start < len(titles) and is_units_row(rows[start]):
            start += 1
        return header, start
    # Without a header below it, a key and a value may be a sample with missing values.
    headings = takewhile(lambda row: is_text_row(row) or is_comment(row), titles)
    start = 0 if is_text_sample(rows[0]) else len(list(headings))
    if context.options.header is False:
        return None, min([start, *candidates])
    if context.options.header or _is_numeric_header(context, rows[start:], numeric):
        return start, start + 1
    return None, start


def _is_rule(row: list[Cell]) -> bool:
    """Whether a row has only dashes: empty units, or a line below the header."""
    return all(not to_text(cell).strip("-–—=:+") for cell in row) and "+" not in row


def _score_as_sample(row: list[Cell], samples: list[list[Cell]]) -> float:
    """Sum a vote from -1 for a name to 1 for a value of its column, over a row's text cells."""

    def vote_on_cell(position: int) -> float:
        cell, column = to_text(row[position]), [to_text(other[position]) for other in samples]
        if cell.lower() in map(str.lower, column) or (is_date(cell) and any(map(is_date, column))):
            return 0.9  # A column named smoker may hold the value smoker.
        if 2 * sum(len(text.split()) >= _MIN_PROSE_WORDS for text in column) > len(column):
            is_question = cell.endswith(("?", ":")) and not any(t.endswith("?") for t in column)
            if is_question or len(cell.split()) == 1 or names.is_text_name(cell):
                return -1
            if len(cell.split()) < _MIN_PROSE_WORDS:
                return -0.5  # A short document, if another cell is a value of its column.
            if 2 * len(set(column)) > len(column):
                return 0.5  # A survey's prompt may be as long as its answers.
        if len(column) < 2 or not all(map(is_text, column)) or any(map(is_date, column)):
            return -1
        return len(set(column)) / len(column) - 1  # A new value is likely among distinct ones.

    positions = [position for position, cell in enumerate(row) if is_text(cell)]
    return sum(map(vote_on_cell, positions[:_PROBE_COLUMNS]))


def _warn_of_guess(context: ReadContext, row: list[Cell], is_header: bool) -> None:
    role, override = ("column names", "false") if is_header else ("a sample", "true")
    message = f"The first row ({format_values(row, 4)}) was read as {role}."
    context.warn("header_guessed", f"{message} If that is wrong, pass header={override}.")


def _has_reference_names(context: ReadContext, row: list[Cell]) -> bool:
    layout = context.reference_layout
    if not (layout and layout.columns) or layout.header is False:
        return False
    cells = {names.normalize_name(to_text(cell)) for cell in row}
    return cells.issuperset(map(names.normalize_name, layout.columns))


def _is_text_name(cell: Cell) -> bool:
    return names.is_text_name(to_text(cell)) and to_text(cell).isidentifier()


def _has_prose(rows: list[list[Cell]]) -> bool:
    """Whether most rows have a cell of several words."""
    word_counts = [max(len(to_text(cell).split()) for cell in row) for row in rows]
    return 2 * sum(count >= _MIN_PROSE_WORDS for count in word_counts) > len(rows)


def _find_text_header(
    context: ReadContext, rows: list[list[Cell]], width: int
) -> tuple[int | None, int]:
    """Apply `find_header` to a table without a numeric column."""
    filled_widths = [len(drop_blanks(row)) for row in rows if len(row) == width]
    # Titles are not in the second half, and one row with a stray separator is not the table.
    filled_width = median_high(filled_widths[len(filled_widths) // 2 :])

    def is_title(row: list[Cell]) -> bool:
        is_sparse = 2 * (len(drop_blanks(row)) + is_blank(row[0])) <= filled_width
        return is_sparse or len(row) < filled_width - 1 or (is_comment(row) and len(row) != width)

    first = len(list(takewhile(is_title, rows[:-1])))
    if width == 1:  # Titles are as wide as the table, so only the header's name tells them apart.
        is_name = [_is_text_name(row[0]) for row in rows[:_MAX_TEXT_TITLES]]
        first = is_name.index(True) if any(is_name) else first
    row, has_header = rows[first], context.options.header
    if has_header is None and _has_reference_names(context, row):
        has_header = True
    elif has_header is None:
        samples = [other for other in rows[first + 1 :] if len(other) >= len(row)]
        layout = context.reference_layout
        lacks_names = layout and (len(rows) == 1 or (layout.column_schemas and not layout.header))
        score = _score_as_sample(row, samples)
        has_header = not lacks_names and score <= 0
        is_guess = not has_header or (score > -1 and _has_prose([row]))
        if not lacks_names and is_guess and _has_prose([row, *samples[:_PROBE_ROWS]]):
            _warn_of_guess(context, row, has_header)
    if not has_header:
        return None, first
    return first, first + 1 + len(list(takewhile(_is_rule, rows[first + 1 : -1][:1])))


def _is_year_header(values: Array) -> bool:
    """Whether only the first row is a sequence of years. `values` holds the numeric columns."""
    is_year = (values % 1 == 0) & (values >= _YEAR_RANGE[0]) & (values <= _YEAR_RANGE[1])
    steps = np.diff(values[0])
    is_sequence = is_year[0].all() and ((steps > 0).all() or (steps < 0).all())
    is_regular = len(steps) > 0 and np.abs(steps).max() <= _MAX_YEAR_STEP
    return bool(is_sequence and is_regular and is_year[1:].all(axis=1).mean() < 0.1)


def _is_numeric_header(context: ReadContext, rows: list[list[Cell]], numeric: set[int]) -> bool:
    """Whether a first row of numbers names the columns: pandas' 0,1,2, years or wavelengths."""
    if len(rows) < 2:
        return False
    first = rows[0]
    if _has_reference_names(context, first):
        return True
    positions = [p for p, cell in enumerate(first) if p in numeric and is_number(cell)]
    full_rows = [row for row in rows[: _PROBE_ROWS + 1] if len(row) >= len(first)]
    values = np.array([[to_number_any_mark(row[p]) for p in positions] for row in full_rows], float)
    if len(values) < 2 or not positions:
        return False
    if _is_year_header(values):
        return True
    steps = np.diff(values)
    is_monotonic = np.abs(np.sign(steps).sum(axis=1)) == steps.shape[1]
    if not is_monotonic[0]:
        return False
    words = [to_text(cell) for cell in first if is_text(cell)]
    if any(names.suggests_id(word) or names.suggests_label(word) for word in words):
        return not any(to_text(cell) in words for cell in rows[1])
    is_range = [to_text(first[p]) for p in positions] == list(map(str, range(len(positions))))
    if is_blank(first[0]) and not any(is_blank(row[0]) for row in rows[1:]) and is_range:
        return True
    if len(positions) < 2:
        return False
    is_uniform = np.ptp(steps, axis=1) <= 0.1 * np.abs(steps).max(axis=1)
    if is_range and (values[1:] % 1 > 0).any():
        return True
    # A short row of small integers can be 0,1,2 by coincidence.
    is_coincidental = len(positions) < 6 and np.isin(values, range(len(positions) + 1)).all()
    is_only_monotonic = len(positions) >= 20 and not is_monotonic[1:].any()
    is_scale = (len(positions) >= 8 and is_uniform[0]) or is_only_monotonic
    is_axis = is_scale or (is_range and not is_coincidental)
    is_header = bool(is_axis and not is_uniform[1:].all())
    if is_header or is_range:
        _warn_of_guess(context, first, is_header)
    return is_header


def make_column_names(header: list[Cell], body: list[list[Cell]], width: int) -> list[str]:
    """Return the header's names, aligned with the `width` columns of the data rows."""
    column_names = list(map(to_text, header))
    if column_names[0] == "#" and len(column_names) > width:  # From numpy.savetxt.
        del column_names[0]
    column_names[0] = column_names[0].removeprefix("# ")
    if len(body[0]) == len(column_names):
        return column_names
    row_names = {row[0] for row in body if is_text(row[0]) or to_text(row[0]).isdecimal()}
    first_width = get_trimmed_width(body[0])
    if len(column_names) + 1 == width == first_width and len(row_names) == len(body):
        return ["", *column_names]  # R's write.table does not name the column of row names.
    if first_width <= len(column_names) < width:
        return column_names + [""] * (width - len(column_names))
    return column_names
