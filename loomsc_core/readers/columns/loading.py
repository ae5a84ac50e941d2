"""Read the body of a table in one pass: plain numbers as a matrix, and other columns as cells."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loomsc_core.readers.arrays.spool import spool_blocks
from loomsc_core.readers.columns.roles import Roles
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import map_arrow
from loomsc_core.readers.tables import names
from loomsc_core.readers.tables.cells import MISSING_TOKENS, to_number_any_mark
from loomsc_core.readers.tables.table import Cells, Columns, Selection, Table
from loomsc_core.samples import Array

_EDGE_COLUMNS = 5  # In a wide table, ids and labels are within this many columns of an end.
_MAX_NARROW_WIDTH = 50
_MAX_MIXED_WIDTH = 500  # In a wider table, a column of numbers is numeric unless its name differs.
_PLAIN_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")


@dataclass
class LoadedColumns:
    """The columns of a table, memory-mapped."""

    row_numbers: Array
    matrix: Array  # Shape (n_rows, len(indices)).
    indices: dict[int, int]  # The column of `matrix` for each position.
    cells: dict[int, pa.ChunkedArray]  # The other columns, by position.


def get_name_hint(name: str, position: int, width: int, has_zero: bool) -> str:
    """Return the name of a column of numbers if it is evidence of its type, else an empty string.

    A wide table of word counts is likely to have features named class, id or zip.
    """
    is_edge = not _EDGE_COLUMNS <= position < width - _EDGE_COLUMNS
    is_annotation = names.is_label_name(name) or names.suggests_id(name)
    is_evidence = width <= _MAX_NARROW_WIDTH or (is_edge if is_annotation else not has_zero)
    return name if is_evidence else ""


def _is_plain_numeric(columns: Columns, name: str, position: int) -> bool:
    """Whether the first rows show that a column is numeric, provided that all cells are numbers."""
    if columns.kinds[position] != "number":
        return False
    width, is_date_name = len(columns.kinds), names.is_date_name(name)
    has_hint = is_date_name or names.suggests_type(name) or names.is_label_name(name)
    if not has_hint and width > _MAX_MIXED_WIDTH:
        return True
    cells = set(columns.get_head(position)).difference(MISSING_TOKENS)
    if has_hint and get_name_hint(name, position, width, 0 in map(to_number_any_mark, cells)):
        return False
    texts = [cell.strip() for cell in cells if isinstance(cell, str)]
    texts = [text for text in texts if text and text not in MISSING_TOKENS]
    lengths = set(map(len, texts))
    may_be_codes = len(lengths) == 1 and lengths != {1} and all(map(str.isdecimal, texts))
    has_booleans = any(isinstance(cell, bool) for cell in cells)
    return not (may_be_codes or has_booleans) and all(map(_PLAIN_NUMBER.fullmatch, texts))


def select_columns(columns: Columns, roles: Roles) -> Selection:
    """Choose which columns are parsed as numbers. Vectors that are not features are not read."""
    selection, features = Selection([], []), set(roles.features)
    for position, (name, kind) in enumerate(zip(roles.names, columns.kinds, strict=True)):
        if position not in features:
            if kind != "vector" or position in (roles.id, roles.label):
                selection.text.append(position)
            continue
        if position in roles.types:
            is_numeric = roles.types[position] == "numeric"
        elif kind == "vector":
            is_numeric = True
        elif position in columns.index_positions:
            is_numeric = False
        else:
            is_declared = columns.types.get(position, "numeric") != "numeric"
            is_numeric = not is_declared and _is_plain_numeric(columns, name, position)
        (selection.numeric if is_numeric else selection.text).append(position)
    return selection


def _to_arrow(cells: Cells) -> pa.Array:
    return pa.array(cells, pa.string()) if isinstance(cells, list) else cells


def load_columns(context: ReadContext, table: Table, selection: Selection) -> LoadedColumns:
    """Read the selected columns to scratch files.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    table : Table
        The table, which is consumed.
    selection : Selection
        The columns to read.

    Returns
    -------
    LoadedColumns
        A numeric column in which some cell is not a number is among the `cells`.
    """
    row_blocks: list[Array] = []
    unparsed_parts: dict[int, dict[int, Cells]] = defaultdict(dict)  # By position and batch.
    cells_path = context.create_scratch_path()

    def iterate_numbers(stack: ExitStack) -> Iterator[Array]:
        writer, byte_count = None, 0
        for batch in table.read_batches(selection):
            for position, cells in batch.unparsed_columns.items():
                unparsed_parts[position][len(row_blocks)] = _to_arrow(cells)
            if batch.texts:
                arrays = list(map(_to_arrow, batch.texts))
                record_batch = pa.record_batch(arrays, list(map(str, selection.text)))
                byte_count += record_batch.nbytes
                context.limits.enforce("max_decoded_bytes", byte_count, "bytes once decoded")
                if writer is None:
                    file = stack.enter_context(pa.OSFile(str(cells_path), "wb"))
                    writer = stack.enter_context(pa.ipc.new_file(file, record_batch.schema))
                writer.write_batch(record_batch)
            row_blocks.append(batch.row_numbers)
            yield batch.numbers

    with ExitStack() as stack:
        matrix = spool_blocks(context, iterate_numbers(stack))
    indices = {position: index for index, position in enumerate(selection.numeric)}
    arrays = map_arrow(cells_path).columns if selection.text else []
    cells = dict(zip(selection.text, arrays, strict=True))
    ends = np.cumsum([len(block) for block in row_blocks])
    for position, parts in unparsed_parts.items():
        blocks = np.split(matrix[:, indices.pop(position)], ends[:-1])
        chunks = [
            parts[index] if index in parts else _format_numbers(context, block)
            for index, block in enumerate(blocks)
        ]
        cells[position] = pa.chunked_array([chunk.cast(pa.large_string()) for chunk in chunks])
    return LoadedColumns(np.concatenate(row_blocks), matrix, indices, dict(sorted(cells.items())))


def _format_numbers(context: ReadContext, numbers: Array) -> pa.Array:
    texts = pa.array(numbers.astype(np.float64), from_pandas=True).cast(pa.string())
    return pc.replace_substring(texts, ".", context.reading.decimal or ".")
