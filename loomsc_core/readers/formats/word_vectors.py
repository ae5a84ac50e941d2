"""Word vectors as text: a token and its values in each line, after any word2vec header."""

import re
from collections.abc import Iterator
from itertools import batched, chain, pairwise
from math import prod

import pyarrow as pa
import pyarrow.csv as arrow_csv

from loomsc_core.errors import InputError
from loomsc_core.readers.arrays.spool import downcast_losslessly, get_block_rows, spool_blocks
from loomsc_core.readers.assembly import assemble_array
from loomsc_core.readers.context import ReadContext, is_disabled
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.formats.text import open_text, read_text
from loomsc_core.readers.messages import format_value
from loomsc_core.readers.tables.cells import is_text
from loomsc_core.samples import Array

_HEADER = re.compile(r"([0-9]{1,12}) ([0-9]{1,9})\s*")  # The number of vectors, and their length.
_VALUE = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_VECTOR_LINE = re.compile(rf"(.[^ ]*)((?: {_VALUE})++) *")
_FRACTION = re.compile(r"-?[0-9]+\.[0-9]+")
_MIN_GLOVE_LENGTH = 8  # Published vectors have 25 values or more; a narrower file is a table.
_HEAD_LINES = 20
# These options address a table's columns or cells, so they select the reader of tables.
_TABLE_OPTIONS = {"header", "decimal", "columns", "ignore_columns", "id_column", "label_column"}
_TABLE_OPTIONS |= {"column_types", "transpose"}


def is_word2vec(context: ReadContext, lines: list[str]) -> bool:
    """Whether the first line gives the shape of the vectors that follow it."""
    header = _HEADER.fullmatch(lines[0])
    matches = filter(None, map(_VECTOR_LINE.fullmatch, lines[1:_HEAD_LINES]))
    first = next(matches, None)
    return bool(header and first and 1 < int(header[2]) == first[2].count(" "))


def is_glove(context: ReadContext, lines: list[str]) -> bool:
    """Whether each line is a distinct token and a vector. A table may have a header or classes."""
    matches = [match for line in lines[:_HEAD_LINES] if (match := _VECTOR_LINE.fullmatch(line))]
    has_table_option = context.options.model_dump(include=_TABLE_OPTIONS, exclude_defaults=True)
    if has_table_option or len(matches) < len(lines[:_HEAD_LINES]):
        return False
    tokens, rows = [m[1] for m in matches], [list(map(float, m[2].split())) for m in matches]
    if len(rows[0]) < _MIN_GLOVE_LENGTH or not any(map(is_text, tokens)):
        return False
    if layout := context.reference_layout:
        return not layout.columns and prod(layout.sample_shape) == len(rows[0])
    is_scale = len({left < right for left, right in pairwise(rows[0])}) == 1 and any(rows[0])
    has_codes = any(all(row[end].is_integer() for row in rows) for end in (0, -1))
    return len(set(tokens)) == len(tokens) and not (is_scale or has_codes)


def read_glove(context: ReadContext) -> Dataset:
    """Read vectors without a header, or a table if a later line is not a vector."""
    n_warnings = len(context.warnings)
    try:
        tokens, vectors = _read_vectors(context, has_header=False)
    except InputError as error:
        if error.code != "not_a_number":
            raise
        del context.warnings[n_warnings:]
        return read_text(context)
    return _assemble_vectors(context, tokens, vectors)


def read_word2vec(context: ReadContext) -> Dataset:
    """Read the text format of word2vec, gensim and fastText."""
    return _assemble_vectors(context, *_read_vectors(context, has_header=True))


def _assemble_vectors(context: ReadContext, tokens: list[str], vectors: Array) -> Dataset:
    if not is_disabled(context.options.id_column):
        context.reject_options("id_column", reason="the tokens are the ids")
    ids = None if context.options.id_column else tokens
    context.reading.id_column = "tokens" if ids else None
    for option in ("id_column", "label_column"):  # No value is inferred to be an id or a label.
        context.override_option(option, getattr(context.options, option) or "none")
    return assemble_array(context, vectors, ids)


def _read_vectors(context: ReadContext, has_header: bool) -> tuple[list[str], Array]:
    tokens: list[str] = []
    with open_text(context) as file:
        lines: Iterator[tuple[int, str]]
        lines = ((n, line.rstrip(" \n")) for n, line in enumerate(file, 1) if line.strip(" \n"))
        first = next(lines)
        if has_header:
            n_vectors, length = map(int, first[1].split())
            context.check_shape((n_vectors, length))
        else:
            length, lines = first[1].count(" "), chain([first], lines)

        def iter_vectors() -> Iterator[Array]:
            for batch in batched(lines, get_block_rows((length,))):
                pairs = [_split_token(number, line, length) for number, line in batch]
                tokens.extend(token for token, _ in pairs)
                yield _parse_values([values for _, values in pairs], length, batch[0][0])

        vectors = spool_blocks(context, iter_vectors())
    if has_header and n_vectors != len(tokens):
        message = f"Line 1 declares {n_vectors:,} vectors, but the file holds {len(tokens):,}."
        raise InputError("broken_file", f"{message} Send all of it, or correct that line.")
    return tokens, vectors


def _split_token(line_number: int, line: str, length: int) -> tuple[str, str]:
    """Split a line before its last `length` values. A token may contain spaces."""
    n_parts = line.count(" ") + 1 - length
    *parts, values = line.split(" ", max(n_parts, 1))
    if n_parts < 1 or (n_parts > 1 and _FRACTION.fullmatch(parts[-1])):
        raise InputError(
            "ragged_row",
            f"Line {line_number:,} (starting {format_value(line.partition(' ')[0])}) has "
            f"{line.count(' '):,} values where {length:,} are expected. Correct or remove it.",
        )
    return " ".join(parts), values


def _parse_values(lines: list[str], length: int, first_line: int) -> Array:
    names, data = list(map(str, range(length))), "\n".join(lines).encode()
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=" ", quote_char=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64())),
        )
    except pa.ArrowInvalid as error:
        index = re.search(r"Row #(\d+)", str(error))
        line_number = first_line + (int(index[1]) - 1 if index else 0)
        message = f"Line {line_number:,} holds a value that is not a number. Correct or remove it."
        raise InputError("not_a_number", message) from error
    (columns,) = table.combine_chunks().to_batches()
    return downcast_losslessly(columns.to_tensor(null_to_nan=True).to_numpy())
