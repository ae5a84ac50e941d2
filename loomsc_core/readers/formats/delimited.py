"""Delimited text. pyarrow parses each block; an irregular block is parsed row by row."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from loomsc_core.readers.arrays.spool import downcast_losslessly
from loomsc_core.readers.assembly import assemble_table
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.formats.dialect import (
    NO_SEPARATOR,
    Dialect,
    detect_dialect,
    has_literal_quote,
)
from loomsc_core.readers.tables.cells import MISSING_TOKENS, Cell, is_blank
from loomsc_core.readers.tables.grid import Grid, detect_grid, make_vector_table, read_head
from loomsc_core.readers.tables.strings import match_pattern
from loomsc_core.readers.tables.table import Batch, Row, Selection, Table, iter_batches
from loomsc_core.samples import Array

_BLOCK_CHARACTERS = 2**22
_MAX_QUOTED_LENGTH = 2**22
_MAX_THREADS = 8
_MAX_ARROW_COLUMNS = 10_000  # Above this, per-column overhead makes pyarrow the slower parser.
_CHARACTERS_PER_VALUE = 32
_PROBED_COLUMNS = 8  # If these have a value in every row, a block has no blank lines.
_NULL_VALUES = [form for text in MISSING_TOKENS for form in (text, text.lower(), text.upper())]

csv.field_size_limit(2**31 - 1)  # Lines are bounded already, and a cell may hold a document.


def read_delimited(context: ReadContext, file: TextIO) -> Dataset:
    """Read a CSV, TSV or similar table.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    file : TextIO
        The decoded text, which must be seekable.

    Returns
    -------
    Dataset
        The table's samples.
    """
    dialect = detect_dialect(_iter_lines(context, file))
    context.reading.format = "tsv" if dialect.separator == "\t" else "csv"
    context.reading.separator = dialect.separator.replace(NO_SEPARATOR, ",")

    def iter_rows() -> Iterator[Row]:
        file.seek(0)
        yield from dialect.parse_rows(_iter_lines(context, file), 1)

    def read_batches(selection: Selection) -> Iterator[Batch]:
        file.seek(0)
        deque(islice(_iter_lines(context, file), grid.first_row - 1), maxlen=0)
        return _BlockParser(grid, dialect, selection).read_batches(_iter_text_blocks(context, file))

    grid = detect_grid(context, read_head(context, iter_rows()), "line")
    table = make_vector_table(grid, iter_rows()) or Table(grid.columns, "line", read_batches)
    dataset = assemble_table(context, table)
    lines = (f"line {number:,}" for number in sorted(dialect.literal_lines))
    context.warn("literal_quotes", "An unclosed quote was read as text in {}.", lines)
    return dataset


def _iter_lines(context: ReadContext, file: TextIO) -> Iterator[str]:
    max_length = max(_MAX_QUOTED_LENGTH, context.limits.max_features * _CHARACTERS_PER_VALUE)
    while line := file.readline(max_length):
        if len(line) == max_length:  # Too long for any number of values within the limit.
            context.check_shape((0, context.limits.max_features + 1))
        yield line


def _iter_text_blocks(context: ReadContext, file: TextIO) -> Iterator[str]:
    """Yield blocks of whole lines that do not end inside quotes."""
    lines = _iter_lines(context, file)
    while block := file.read(_BLOCK_CHARACTERS):
        parts = [block, next(lines, "")]
        n_quotes = sum(part.count('"') for part in parts if '"' in part)
        n_extra = 0
        while n_quotes % 2 and n_extra < _MAX_QUOTED_LENGTH and (line := next(lines, "")):
            parts.append(line)
            n_quotes, n_extra = n_quotes + line.count('"'), n_extra + len(line)
        yield "".join(parts)


type _ParsedBlock = tuple[int, Batch | None]  # Its line count, and its batch if pyarrow parsed it.


@dataclass
class _BlockParser:
    grid: Grid
    dialect: Dialect
    selection: Selection

    def read_batches(self, blocks: Iterator[str]) -> Iterator[Batch]:
        context, line = self.grid.context, self.grid.first_row
        for block, (n_lines, batch) in self._parse_concurrently(blocks):
            if batch and not context.footer_rows:
                batch.row_numbers += line
                context.add_empty_rows(line + index for index in batch.empty_rows)
                yield batch
            else:
                rows = self.grid.iter_body(self.dialect.parse_rows(io.StringIO(block), line))
                yield from iter_batches(context, rows, self.selection)
            line += n_lines

    def _parse_concurrently(self, blocks: Iterator[str]) -> Iterator[tuple[str, _ParsedBlock]]:
        n_threads = min(max(2, pa.cpu_count()), _MAX_THREADS)
        pending: deque[tuple[str, Future[_ParsedBlock]]] = deque()
        with ThreadPoolExecutor(n_threads) as pool:
            while True:
                for block in islice(blocks, n_threads + 1 - len(pending)):
                    pending.append((block, pool.submit(self._parse_block, block)))
                if not pending:
                    return
                block, parsed = pending.popleft()
                yield block, parsed.result()

    def _parse_block(self, block: str) -> _ParsedBlock:
        """Parse a block with pyarrow. The batch is None if the block needs the row parser."""
        separator = self.dialect.separator
        has_runs = separator == " " and (block[0] == " " or re.search(r"  |\t| \n|\n ", block))
        if has_runs or self.dialect.is_aligned:
            block = "".join(map(self.dialect.normalize_spaces, io.StringIO(block)))
        data = block.encode()
        n_lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        n_lines += not block.endswith("\n")
        table = self._read_arrow_table(data)
        if table is None:
            return n_lines, None
        rows = np.arange(n_lines) if len(table) == n_lines else self._find_record_lines(block, data)
        if len(rows) != len(table):
            return n_lines, None
        last_record = block.rstrip(f"{separator} \t\n").rpartition("\n")[2]
        if len(rows) != n_lines:
            last_record = block.split("\n", rows[-1])[-1]
        numbers = np.empty((len(rows), 0))
        if self.selection.numeric:
            numeric = table.select(range(len(self.selection.numeric))).combine_chunks()
            numbers = (
                numeric.to_batches()[0].to_tensor(null_to_nan=True, row_major=False).to_numpy()
            )
        texts = [table[str(position)].combine_chunks() for position in self.selection.text]
        if self.dialect.is_padded:
            texts = list(map(pc.utf8_trim_whitespace, texts))
        if '"' in block and self._has_irregular_quotes(block, data, texts, last_record):
            return n_lines, None
        empty_rows = []
        may_be_blank = np.isnan(numbers[:, :_PROBED_COLUMNS]).all(axis=1)
        for column in texts[:_PROBED_COLUMNS]:
            if may_be_blank.any():
                may_be_blank &= match_pattern(column, r"\s*")
        if may_be_blank.any():  # pyarrow returns blank lines as rows of nulls.
            lines = block.split("\n", n_lines)[:n_lines]
            is_filled = np.array([bool(lines[row].strip(f'{separator} "\t')) for row in rows])
            is_filled |= np.diff(rows, append=n_lines) > 1
            has_one_column = len(self.grid.columns.kinds) == 1
            blank_rows = rows[~is_filled].tolist()
            empty_rows = [row for row in blank_rows if has_one_column or lines[row].strip(" ")]
            rows, numbers = rows[is_filled], numbers[is_filled]
            texts = [column.filter(is_filled) for column in texts]
        last_row: list[Cell] = [*self.dialect.read_record([last_record])]
        last_row += [""] * (self.grid.min_width - len(last_row))
        if all(map(is_blank, last_row)) or self.grid.is_footer(last_row):
            return n_lines, None
        numbers = np.ascontiguousarray(downcast_losslessly(numbers))
        return n_lines, Batch(rows, numbers, texts, empty_rows=empty_rows)

    def _find_record_lines(self, block: str, data: bytes) -> Array:
        """Return the index of each record's first line; none if a quote may be text."""
        lines = block.removesuffix("\n").split("\n")
        is_open = np.cumsum([line.count('"') for line in lines]) % 2 == 1
        starts = np.flatnonzero(np.append(True, ~is_open[:-1]))
        has_text_quote = (
            is_open[-1]
            or self._has_inner_quote(data)
            or any(
                has_literal_quote(lines[index], lines[index + 1], self.dialect.separator)
                for index in starts[is_open[starts]]
            )
        )
        return starts[:0] if has_text_quote else starts

    def _has_inner_quote(self, data: bytes) -> bool:
        codes = np.frombuffer(data, np.uint8)  # Avoids the slower regular expression.
        is_quote = codes == ord('"')
        is_boundary = is_quote | (codes == ord("\n")) | (codes == ord(self.dialect.separator))
        return bool((is_quote[1:-1] & ~is_boundary[:-2] & ~is_boundary[2:]).any())

    def _has_irregular_quotes(
        self, block: str, data: bytes, texts: list[pa.Array], last_record: str
    ) -> bool:
        # pyarrow reads a quote after a space as text, and accepts one left open in the last line.
        padded = texts if self.dialect.is_padded or self.dialect.separator == " " else []
        return bool(
            any(pc.any(pc.starts_with(column, '"')).as_py() for column in padded)
            or last_record.count('"') % 2
            or (texts and self._has_inner_quote(data) and self.dialect.partly_quoted.search(block))
        )

    def _read_arrow_table(self, data: bytes) -> pa.Table | None:
        width = len(self.grid.columns.kinds)
        if width > _MAX_ARROW_COLUMNS:
            return None
        types = dict.fromkeys(map(str, self.selection.numeric), pa.float64())
        types |= dict.fromkeys(map(str, self.selection.text), pa.string())
        names = list(map(str, range(width)))
        try:
            return arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(data) + 1
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.dialect.separator,
                    ignore_empty_lines=False,
                    newlines_in_values=b'"' in data,
                ),
                arrow_csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=_NULL_VALUES,
                    check_utf8=False,
                    decimal_point=self.grid.context.reading.decimal or ".",
                ),
            )
        except pa.ArrowInvalid:
            return None
