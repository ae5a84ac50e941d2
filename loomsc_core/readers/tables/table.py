"""The interface of a tabular format: its columns, and its rows in batches."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from loomsc_core.readers.arrays.spool import BLOCK_VALUES, downcast_losslessly
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.tables.cells import Cell, Kind, detect_decimal_mark, to_number, to_raw_text
from loomsc_core.samples import Array, ColumnType

type Row = tuple[int, list[Cell]]  # Its number in the file, from 1, and its cells.
type Cells = Any  # A column of a batch: a list of strings, or an Arrow array of scalars.


class Selection(NamedTuple):
    """The positions of the columns to read, by the type that they are converted to."""

    numeric: list[int]
    text: list[int]


@dataclass
class Batch:
    """Consecutive rows of the selected columns."""

    row_numbers: Array
    numbers: Array  # Shape (n_rows, len(selection.numeric)).
    texts: list[Cells]  # One for each of `selection.text`.
    # By position, the cells of each numeric column in which some are not numbers.
    unparsed_columns: dict[int, Cells] = field(default_factory=dict)
    empty_rows: Sequence[int] = ()  # Numbers of skipped rows whose cells are all empty.


@dataclass
class Columns:
    """A table's columns. Their kinds, from the first rows, decide only how they are parsed."""

    names: list[str] | None
    kinds: list[Kind]
    get_head: Callable[[int], Sequence[Cell]]  # Returns the first cells of a column.
    vectors: dict[str, range] = field(default_factory=dict)  # The positions that each expands to.
    index_positions: Sequence[int] = ()  # Columns that the file declares to be its index.
    types: dict[int, ColumnType] = field(default_factory=dict)  # Those that the file declares.

    def append(self, name: str, kind: Kind, length: int = 1) -> None:
        """Add a named column, or the `length` columns of a vector."""
        assert self.names is not None
        if kind == "vector":
            self.vectors[name] = range(len(self.kinds), len(self.kinds) + length)
            self.names += [f"{name}[{index}]" for index in range(length)]
        else:
            self.names.append(name.strip())
        self.kinds += [kind] * length

    def get_unique_names(self) -> list[str]:
        """Return a distinct name for each column: its position, if the table has no header."""
        return make_unique_names(self.names or map(str, range(len(self.kinds))))


@dataclass
class Table:
    """What a tabular format provides."""

    columns: Columns
    row_noun: str  # The format's term for a row in messages: line, row or record.
    read_batches: Callable[[Selection], Iterator[Batch]]
    is_untyped: bool = True  # The format declares no dtype for its numbers.


def get_head_length(width: int) -> int:
    """Return the number of rows from which the kinds of `width` columns are inferred."""
    return min(max(2**15 // max(1, width), 24), 1000)


def make_unique_names(names: Iterable[str]) -> list[str]:
    """Name blank and duplicate columns as pandas does."""
    counts: Counter[str] = Counter()
    unique_names = []
    for position, raw_name in enumerate(names):
        name = raw_name or f"Unnamed: {position}"
        unique_names.append(f"{name}.{counts[name]}" if counts[name] else name)
        counts[name] += 1
    return unique_names


def resolve_decimal_mark(context: ReadContext, columns: Sequence[Sequence[Cell]]) -> None:
    """Set `reading.decimal`, unless it is already set or `columns` contain no decimal mark."""
    reading, reference_mark = context.reading, context.get_reference("decimal")
    known_mark = reading.decimal or context.options.decimal
    reading.decimal = known_mark or detect_decimal_mark(columns, reading.separator, reference_mark)


def convert_rows(context: ReadContext, rows: list[Row], selection: Selection) -> Batch:
    """Convert rows of cells to a batch.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    rows : list[Row]
        Rows of equal width.
    selection : Selection
        The columns to convert.

    Returns
    -------
    Batch
        Non-numeric cells in numeric columns are NaN, and their columns are in `unparsed_columns`.
    """
    cells = [row[position] for _, row in rows for position in selection.numeric]
    values: Sequence[Cell] = cells
    invalid_positions = set()
    if not set(map(type, cells)) <= {float}:
        resolve_decimal_mark(context, [cells])
        values = [to_number(cell, context.reading.decimal or ".") for cell in cells]
        indices = (index for index, value in enumerate(values) if value is None)
        invalid_positions = {selection.numeric[index % len(selection.numeric)] for index in indices}

    def format_number(cell: float) -> str:
        return to_raw_text(cell).replace(".", context.reading.decimal or ".")

    def get_texts(position: int) -> list[str]:
        column = (row[position] for _, row in rows)
        return [format_number(c) if isinstance(c, float) else to_raw_text(c) for c in column]

    row_numbers = np.array([number for number, _ in rows], np.int64)
    numbers = np.array(values, np.float64).reshape(len(rows), len(selection.numeric))
    unparsed_columns = {position: get_texts(position) for position in invalid_positions}
    texts = list(map(get_texts, selection.text))
    return Batch(row_numbers, downcast_losslessly(numbers), texts, unparsed_columns)


def iter_batches(
    context: ReadContext, rows: Iterator[Row], selection: Selection
) -> Iterator[Batch]:
    """Convert rows of equal width in batches of bounded size."""
    for first in rows:
        remaining = islice(rows, BLOCK_VALUES // 4 // len(first[1]))
        yield convert_rows(context, [first, *remaining], selection)
