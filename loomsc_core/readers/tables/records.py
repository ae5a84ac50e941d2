"""Build a table from records. A list of numbers expands to one column per element."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.errors import make_vector_error
from loomsc_core.readers.messages import format_value
from loomsc_core.readers.tables.cells import Cell, infer_kind, is_text, to_text
from loomsc_core.readers.tables.table import Columns, Row, Table, get_head_length, iter_batches

Record = dict[str, Any]

_MAX_LATE_FIELDS = 100  # Bounds the width if each record has fields of its own.


def flatten_cells(values: list[Any]) -> list[Cell]:
    """Return the cells of an arbitrarily nested list."""
    if {list, dict}.isdisjoint(map(type, values)):
        return values
    parts = (flatten_cells(item) if isinstance(item, list) else [_to_cell(item)] for item in values)
    return list(chain.from_iterable(parts))


def _to_cell(value: Any) -> Cell:
    return str(value) if isinstance(value, list | dict) else value


def flatten_record(record: Record, prefix: str = "") -> Record:
    """Flatten nested records, with keys such as size.width."""
    fields: Record = {}
    for name, value in record.items():
        if isinstance(value, dict):
            fields |= flatten_record(value, f"{prefix}{name}.")
        else:
            fields[prefix + name] = value
    return fields


def _get_vector_length(values: Iterator[Any]) -> int:
    """Return the length of the first list in `values` if it is mostly numeric, else 0."""
    first = flatten_cells(next((item for item in values if isinstance(item, list) and item), []))
    return len(first) if 2 * sum(map(is_text, first)) < len(first) else 0


def make_record_table(
    context: ReadContext,
    items: Iterator[tuple[int, Record]],
    row_noun: str,
    all_records: Iterable[Record] = (),
) -> Table:
    """Build a table whose columns are the fields of the records.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    items : Iterator[tuple[int, Record]]
        Each record with its number in the file; at least one.
    row_noun : str
        The format's term for a row in messages.
    all_records : Iterable[Record]
        The same records, to be searched for fields that the first ones lack. It is not consumed
        if those have a vector, beside which other fields are not features.

    Returns
    -------
    Table
        It consumes `items` when its batches are read.
    """
    records = ((number, flatten_record(record)) for number, record in items)
    head = [next(records)]
    head += islice(records, get_head_length(len(flatten_cells(list(head[0][1].values())))))
    names = dict.fromkeys(chain.from_iterable(record for _, record in head))
    lengths = {name: _get_vector_length(record.get(name) for _, record in head) for name in names}
    max_width = len(lengths) + _MAX_LATE_FIELDS
    for record in () if any(lengths.values()) else all_records:
        if not record.keys() <= lengths.keys() and len(lengths) < max_width:
            lengths |= dict.fromkeys(flatten_record(record), 0)
    context.check_shape((0, sum(length or 1 for length in lengths.values())))

    def make_row(number: int, record: Record) -> Row:
        cells: list[Cell] = []
        for name, length in lengths.items():
            value = record.get(name)
            if not length:
                cells.append(_to_cell(value))
                continue
            vector = [None] * length if value is None else flatten_cells([value])
            if len(vector) != length:
                raise make_vector_error(row_noun, number, name, len(vector), length)
            cells += vector
        return number, cells

    def iter_rows() -> Iterator[Row]:
        late_names: set[str] = set()
        for number, record in chain(head, records):
            late_names |= record.keys() - lengths.keys()
            yield make_row(number, record)
        message = f"Not used, since the first {len(head):,} records lack them: {{}}."
        context.warn("columns_set_aside", message, map(format_value, sorted(late_names)))

    head_rows = [make_row(*item)[1] for item in head]
    columns = Columns([], [], lambda position: [row[position] for row in head_rows])
    for name, length in lengths.items():
        kind = "vector" if length else infer_kind(_to_cell(record.get(name)) for _, record in head)
        columns.append(to_text(name), kind, length or 1)
    return Table(columns, row_noun, partial(iter_batches, context, iter_rows()))
