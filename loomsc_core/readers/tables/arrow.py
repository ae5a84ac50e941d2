"""Tables of Arrow record batches, where a column may hold vectors."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from loomsc_core.readers.arrays.spool import BLOCK_VALUES, downcast_losslessly
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.errors import make_no_samples_error, make_vector_error
from loomsc_core.readers.tables.cells import Cell, Kind, infer_kind
from loomsc_core.readers.tables.strings import normalize_strings, parse_numbers
from loomsc_core.readers.tables.table import (
    Batch,
    Columns,
    Selection,
    Table,
    get_head_length,
    resolve_decimal_mark,
)
from loomsc_core.samples import Array, ColumnType

_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType)
_MIN_BATCH_ROWS = 256  # Amortizes the per-column overhead of a batch.


@dataclass
class _Field:
    """A column of the file, which expands to `length` columns of the table."""

    name: str
    kind: Kind
    length: int = 1


def _is_list(data_type: pa.DataType) -> bool:
    return isinstance(data_type, (*_LIST_TYPES, pa.FixedSizeListType))


def _is_numeric(data_type: pa.DataType) -> bool:
    predicates = (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal)
    return any(predicate(data_type) for predicate in predicates)


def _unwrap_column(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.UuidArray):
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if isinstance(column, pa.DictionaryArray):
        return to_scalars(column.dictionary).take(column.indices)
    return column


def to_scalars(column: pa.Array) -> pa.Array:
    """Return a column of numbers, booleans or dates as it is, and any other as strings."""
    column = _unwrap_column(column)
    if types.is_decimal(column.type):  # As text, so that a long id keeps every digit.
        texts = pc.replace_substring_regex(
            column.cast(pa.string()), r"(\.\d*[1-9])0+$|\.0+$", r"\1"
        )
        return texts.cast(pa.large_string())
    if _is_numeric(column.type) or types.is_temporal(column.type):
        return column
    if types.is_fixed_size_binary(column.type):
        cells = [cell and cell.hex() for cell in column.to_pylist()]
    elif column.type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        cells = [cell and cell.decode(errors="backslashreplace") for cell in column.to_pylist()]
    elif types.is_nested(column.type):
        cells = [None if cell is None else str(cell) for cell in column.to_pylist()]
    else:
        return column.cast(pa.large_string())
    return pa.array(cells, pa.large_string())


def _to_cells(column: pa.Array) -> list[Cell]:
    column = to_scalars(column)
    return list(
        (column.cast(pa.string()) if types.is_temporal(column.type) else column).to_pylist()
    )


def get_declared_type(data_type: pa.DataType) -> ColumnType | None:
    """Return the column type that an Arrow type implies, if any."""
    if types.is_dictionary(data_type):
        return "categorical"
    return "boolean" if types.is_boolean(data_type) else None


def get_vector_length(column: pa.Array) -> int:
    """Return the length of the first vector in a column of numeric lists; 0 for other columns."""
    values = column = _unwrap_column(column)
    length = 1
    while _is_list(values.type):
        length *= next((len(row) for row in values if row.is_valid and len(row)), 0)
        values = values.flatten()
    return length if values is not column and _is_numeric(values.type) else 0


def _describe_column(name: str, column: pa.Array) -> _Field:
    if length := get_vector_length(column):
        return _Field(name, "vector", length)
    if _is_numeric(column.type):
        return _Field(name, "number" if column.null_count < len(column) else "empty")
    return _Field(name, "date" if types.is_temporal(column.type) else infer_kind(_to_cells(column)))


def _to_floats(values: pa.Array) -> Array:
    if types.is_decimal(values.type):  # The direct cast is not correctly rounded.
        values = values.cast(pa.string())
    is_single = values.type in (pa.float16(), pa.float32())
    floats = values.cast(pa.float32() if is_single else pa.float64(), safe=False)
    tensor = pa.RecordBatch.from_arrays([floats], ["values"]).to_tensor(True, row_major=False)
    return np.asarray(tensor.to_numpy()[:, 0])


def to_vectors(name: str, length: int, column: pa.Array, row_numbers: Array) -> Array:
    """Return a column of lists with the shape (n_rows, length); a null list is a row of NaN."""
    column = _unwrap_column(column)
    ends = np.arange(len(column) + 1)  # Where each row's values end, at the depth reached.
    while _is_list(column.type):
        lengths = np.nan_to_num(_to_floats(pc.list_value_length(column))).astype(np.int64)
        ends = np.concatenate([[0], lengths.cumsum()])[ends]
        column = column.flatten()
    lengths = np.diff(ends)
    if (ragged := np.flatnonzero((lengths != length) & (lengths > 0))).size:
        row = ragged[0]
        raise make_vector_error("row", int(row_numbers[row]), name, int(lengths[row]), length)
    values = _to_floats(column).reshape(-1, length)
    if lengths.all():
        return values
    padded = np.full((len(row_numbers), length), np.nan, values.dtype)
    padded[lengths > 0] = values
    return padded


def make_arrow_table(
    context: ReadContext,
    head: pa.RecordBatch,
    iterate_batches: Callable[[int], Iterator[pa.RecordBatch]],
    index_names: Collection[object] = (),
) -> Table:
    """Build a table from Arrow record batches.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    head : pyarrow.RecordBatch
        The first rows.
    iterate_batches : Callable[[int], Iterator[pyarrow.RecordBatch]]
        Yields all rows, preferably in batches of the given length.
    index_names : Collection
        The columns that the file declares to be its index.

    Returns
    -------
    Table
        Dictionaries are declared as categorical, and lists of numbers are vectors.
    """
    head = head[: get_head_length(head.num_columns)]
    fields = list(map(_describe_column, head.schema.names, head.columns))
    context.check_shape((0, sum(field.length for field in fields)))
    origins = [(i, j) for i, field in enumerate(fields) for j in range(field.length)]
    columns = Columns([], [], lambda position: _to_cells(head[origins[position][0]]))
    for field, data_type in zip(fields, head.schema.types, strict=True):
        if declared_type := get_declared_type(data_type):
            columns.types[len(columns.kinds)] = declared_type
        if field.name in index_names:
            columns.index_positions = [*columns.index_positions, len(columns.kinds)]
        columns.append(field.name, field.kind, field.length)

    def read_batches(selection: Selection) -> Iterator[Batch]:
        first_row = 1
        for batch in iterate_batches(max(_MIN_BATCH_ROWS, 4 * BLOCK_VALUES // len(origins))):
            row_numbers = np.arange(first_row, first_row + len(batch))
            yield _convert_batch(context, fields, origins, batch, row_numbers, selection)
            first_row += len(batch)

    return Table(columns, "row", read_batches, is_untyped=False)


def wrap_arrow_table(context: ReadContext, table: pa.Table) -> Table:
    """Apply `make_arrow_table` to a table that is in memory or memory-mapped."""
    if not table.num_rows:
        raise make_no_samples_error()
    (head,) = table[: get_head_length(table.num_columns)].combine_chunks().to_batches()
    return make_arrow_table(context, head, lambda row_count: iter(table.to_batches(row_count)))


def _convert_batch(
    context: ReadContext,
    fields: list[_Field],
    origins: list[tuple[int, int]],  # For each table column: its field, and its offset in that.
    batch: pa.RecordBatch,
    row_numbers: Array,
    selection: Selection,
) -> Batch:
    unparsed_columns = {}
    blocks: dict[int, Array] = {}
    vector_positions = (p for p in selection.text if fields[origins[p][0]].kind == "vector")
    for position in chain(selection.numeric, vector_positions):
        if (index := origins[position][0]) in blocks:
            continue
        field, column = fields[index], _unwrap_column(batch[index])
        if field.kind == "vector":
            blocks[index] = to_vectors(field.name, field.length, column, row_numbers)
        elif _is_numeric(column.type):
            block = _to_floats(column)[:, None]
            blocks[index] = block if types.is_floating(column.type) else downcast_losslessly(block)
        else:
            texts = to_scalars(column).cast(pa.large_string()).fill_null("")
            resolve_decimal_mark(context, [texts[: get_head_length(1)].to_pylist()])
            numbers, is_invalid = parse_numbers(
                normalize_strings(texts), context.reading.decimal or "."
            )
            blocks[index] = downcast_losslessly(numbers[:, None])
            if is_invalid.any():
                unparsed_columns[position] = texts

    def get_numbers(position: int) -> Array:
        return blocks[origins[position][0]][:, origins[position][1]]

    rows = [get_numbers(position) for position in selection.numeric]
    matrix = np.stack(rows).T if rows else np.empty((len(batch), 0), np.uint8)
    text_columns = [
        pa.array(get_numbers(p)) if origins[p][0] in blocks else to_scalars(batch[origins[p][0]])
        for p in selection.text
    ]
    return Batch(row_numbers, matrix, text_columns, unparsed_columns)
