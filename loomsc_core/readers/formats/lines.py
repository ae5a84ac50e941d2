"""Text with one document in each line, and CSV whose only column holds documents."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import PurePosixPath
from statistics import median
from typing import TextIO

from loomsc_core.errors import InputError
from loomsc_core.readers.assembly import assemble_table
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.errors import make_no_samples_error
from loomsc_core.readers.formats import prose
from loomsc_core.readers.formats.text import open_text
from loomsc_core.readers.messages import format_value
from loomsc_core.readers.tables import names
from loomsc_core.readers.tables.rows import count_markup_lines, is_fence
from loomsc_core.readers.tables.table import Columns, Row, Table, iter_batches

TEXT_COLUMN = "text"  # The name of a column of documents that the file does not name.
_HEAD_LINES = 200
_MAX_TITLE_LINES = 6
_MIN_DOCUMENT_WORDS = 4  # Shorter lines that repeat are categories.
_HEADER_ENDINGS = re.compile(
    r"(?i)\b(text|doc|document|sentence|ticket|question|answer|response|tweet|post|headline"
    r"|complaint|prompt|utterance|paragraph|article|email|review|message|title|description)s?$"
)
# pandas names an unnamed column 0, and R names it x.
_IDENTIFIER = re.compile(r"0|x|\w+_\w+")
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')
_QUOTED_RECORD = re.compile(rf"(?m)^{_QUOTED_CELL.pattern}$")


def get_text_column(context: ReadContext) -> str | None:
    """Return the name of the reference layout's only feature, if that is text."""
    schemas = context.get_reference("column_schemas") or []
    return schemas[0].name if [schema.type for schema in schemas] == ["text"] else None


def is_lines(context: ReadContext, lines: list[str]) -> bool:
    """Whether the lines are prose, or for a model of text, anything without columns."""
    lines = lines[count_markup_lines(lines) :] or lines
    unpadded = _strip_lines(lines, padding := _find_trailing_separator(lines))
    # A header or a cell after the separator shows a second column, though most of it is empty.
    has_cells = any(prose.has_columns([line], is_strict=True) for line in unpadded)
    if padding and not has_cells and not (padding in unpadded[0] and prose.is_name(unpadded[0])):
        lines = list(filter(str.strip, unpadded)) or lines
    if context.reference_layout:
        if (name := get_text_column(context)) is None:
            return False
        may_be_header = names.normalize_name(name) in names.normalize_name(lines[0])
        return not prose.has_columns(lines, is_strict=not may_be_header)
    body = lines[1:] if len(lines) > 1 and prose.is_name(lines[0]) else lines
    return prose.has_words(body) and not prose.has_columns(lines)


def _are_categories(head: list[str]) -> bool:
    is_short = median(map(prose.count_words, head)) < _MIN_DOCUMENT_WORDS
    return is_short and 2 * len(set(map(str.strip, head))) <= len(head)


def read_lines(context: ReadContext) -> Dataset:
    """Read one text column. Blank lines are empty rows, so ids keep the join to the lines."""
    with open_text(context) as file:
        head = list(islice(file, _HEAD_LINES))
        is_named_csv = ".csv" in PurePosixPath(context.filename.lower()).suffixes
        n_titles = count_markup_lines(head)
        padding = _find_trailing_separator(head[n_titles:])
        head = _strip_lines(head, padding)
        is_quoted = _is_quoted_as_csv(head[n_titles:])
        if is_quoted and context.options.header is None:
            n_titles += _count_title_lines(head[n_titles:])
        has_header = _detect_header(context, head[n_titles:], is_named_csv or (is_quoted is True))
        is_csv = is_quoted or (is_quoted is None and (has_header or is_named_csv))
        context.reading.header = has_header
        context.reading.format = "csv" if is_csv or has_header else "lines"
        file.seek(0)
        rows = _iter_documents(context, file, n_titles, is_csv, padding)
        context.reading.skipped_rows = n_titles
        titles = (format_value(line.strip()) for line in head[:n_titles] if line.strip('"\n '))
        context.warn("title_rows", "Skipped as titles above the data: {}.", titles)
        name = get_text_column(context) or TEXT_COLUMN
        if has_header and (header := next(rows, None)):
            name = name if context.reference_layout else str(header[1][0]).strip()
            context.empty_rows.clear()
        if (first := next(rows, None)) is None:
            raise make_no_samples_error()
        columns = Columns([name], ["text"], lambda _: first[1])
        if not (context.options.column_types or _are_categories(head)):
            context.override_option("column_types", {name: "text"})
        read_batches = partial(iter_batches, context, chain([first], rows))
        return assemble_table(context, Table(columns, "line", read_batches))


def _is_quoted_as_csv(head: list[str]) -> bool | None:
    """Whether the quotes are those of CSV; None if they may as well be those of prose."""
    text = "".join(head)
    cells = [cell[1:-1] for cell in _QUOTED_RECORD.findall(text)]
    rest = _QUOTED_RECORD.sub("", text)
    if len(head) == _HEAD_LINES:  # The last cell may continue below the head.
        rest = re.sub(r'(?m)^"(?:[^"]|"")*+\Z', "", rest)
    if '"' in rest:
        return False
    if any('""' in cell for cell in cells) or (cells and not rest.strip()):
        return True
    # In prose, too, a line may be one quotation, but other lines have commas as well.
    return True if "," not in rest and sum("," in cell for cell in cells) > 1 else None


def _find_trailing_separator(head: list[str]) -> str:
    """Return the separator that ends most lines, as after an empty spreadsheet column, or ""."""
    endings = [line.strip()[-1] for line in head if line.strip()]
    return next((mark for mark in ",;" if 2 * endings.count(mark) > len(endings)), "")


def _strip_lines(lines: list[str], padding: str) -> list[str]:
    return [line.rstrip(f"\n{padding}") + "\n" * line.endswith("\n") for line in lines]


def _is_column_name(text: str, max_words: int) -> bool:
    is_known = names.is_text_name(text) or _HEADER_ENDINGS.search(text)
    is_short = prose.count_words(text) <= max_words and prose.is_name(text)
    return is_short and bool(is_known or _IDENTIFIER.fullmatch(text))


def _count_title_lines(head: list[str]) -> int:
    """Return the index of a CSV file's header, if only titles precede it, and else 0."""
    for index, line in enumerate(head[:_MAX_TITLE_LINES]):
        if _is_column_name(line.strip().strip('"'), 1):
            return index
        if _QUOTED_RECORD.match(line) and line.strip() != '""':
            break
    return 0


def _detect_header(context: ReadContext, head: list[str], is_csv: bool) -> bool:
    if context.options.header is not None:
        return context.options.header
    first, *body = [line.strip() for line in head if line.strip()] or [""]
    first = first.strip('"')
    if reference_name := get_text_column(context):
        if names.normalize_name(first) == names.normalize_name(reference_name):
            return True
    elif not body:
        return False
    if _is_column_name(first, 2 if is_csv else 1):
        return True
    # A survey names its column by the question.
    is_question = first.endswith("?") and not any(line.endswith(("?", '?"')) for line in body)
    is_short = prose.is_name(first) and 2 * sum(map(prose.is_name, body)) < len(body)
    is_only_name = _are_categories(head) and first not in body
    if not (is_only_name or (is_csv and (is_short or is_question))) or context.reference_layout:
        return False
    message = f"The first line, {format_value(first)}, was read as the column's name."
    context.warn("header_guessed", f"{message} If it is a document, pass header=false.")
    return True


def _iter_documents(
    context: ReadContext, file: TextIO, n_titles: int, is_csv: bool, padding: str
) -> Iterator[Row]:
    lines = iter(partial(_read_line, context, file), "")
    if is_csv:
        rows: Iterator[Row] = _iter_records(lines, padding)
    else:
        rows = ((number, [line.removesuffix("\n")]) for number, line in enumerate(lines, 1))
    for number, cells in (row for row in rows if row[0] > n_titles):
        if cells and str(cells[0]).strip() and not is_fence(str(cells[0])):
            yield number, cells
        else:
            context.add_empty_rows([number])


def _iter_records(lines: Iterator[str], padding: str) -> Iterator[Row]:
    """Yield each CSV record's cell, without trailing `padding`. Any other comma is text."""
    for number, line in (numbered := enumerate(lines, 1)):
        parts, n_quotes = [line], line.count('"')
        while line[0] == '"' and n_quotes % 2:
            if (following := next(numbered, None)) is None:
                message = f"Line {number:,} opens a quote that never closes. Close or remove it."
                raise InputError("unclosed_quote", message)
            parts.append(following[1])
            n_quotes += following[1].count('"')
        text = "".join(parts).removesuffix("\n").rstrip(padding)
        yield number, [text[1:-1].replace('""', '"') if _QUOTED_CELL.fullmatch(text) else text]


def _read_line(context: ReadContext, file: TextIO) -> str:
    line = file.readline(context.limits.max_loaded_bytes + 1)
    context.check_memory_limit(len(line))
    return line
