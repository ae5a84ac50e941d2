"""The source table with the result's columns added, as CSV or Parquet. It needs no server."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from app.results.files import ResultFiles
from app.results.label_formats import read_label_rows
from app.results.spreadsheets import escape_formulas
from loomsc_core.errors import LimitError
from loomsc_core.readers import Layout, SourceTable
from loomsc_core.samples import Array

ExportFormat = Literal["csv", "parquet"]

MAX_EXPORT_COLUMNS = 5000  # Holds any embedding. A wider matrix is mostly zeros, written densely.
_CHUNK_ROWS, _CHUNK_BYTES = 2**16, 2**24  # Bound the memory; a chunk is a Parquet row group.
_COLLISION_PREFIX = "loomsc_"


def stream_export(
    files: ResultFiles, table: SourceTable | None, layout: Layout, format: ExportFormat
) -> Iterator[bytes]:
    """Encode the job's rows of the source table, followed by the result's columns.

    Parameters
    ----------
    files : ResultFiles
        The job's result.
    table : SourceTable | None
        The dataset's table; None for images, which have only the result's columns.
    layout : Layout
        The dataset's layout. If `table` does not hold the ids, the column `id` is added.
    format : ExportFormat
        "csv" or "parquet".

    Returns
    -------
    Iterator[bytes]
        Consecutive parts of the file, each of bounded size.

    Raises
    ------
    LimitError
        Before the first part, if `table` has more than MAX_EXPORT_COLUMNS columns.
    """
    if table and (column_count := len(table.column_names)) > MAX_EXPORT_COLUMNS:
        message = f"The table has {column_count:,} columns; an export holds {MAX_EXPORT_COLUMNS:,}."
        advice = "Download the labels with details=true, and join them to your data by id."
        raise LimitError("limit_exceeded", f"{message} {advice}")
    id_file, id_name = files.open_ids(), layout.id_column or "id"
    has_id_name = layout.id_column is not None or (id_file is not None and id_file.has_strings())
    has_id_column = table is not None and has_id_name and id_name in table.column_names
    chunks = _iterate_chunks(files, table, has_id_column)
    return _encode_csv(chunks) if format == "csv" else _encode_parquet(chunks)


def iterate_source_rows(table: SourceTable, rows: Array | None) -> Iterator[Any]:
    """Yield Arrow tables of bounded size that hold `rows`, which ascend; all rows for None."""
    import pyarrow as pa

    pending: list[Any] = []
    start = row_count = byte_count = 0
    for batch in table.iterate_batches():
        start, first_row = start + len(batch), start
        if rows is not None:
            batch = batch.take(rows[slice(*np.searchsorted(rows, [first_row, start]))] - first_row)
        pending += [batch] if len(batch) else []
        row_count, byte_count = row_count + len(batch), byte_count + batch.nbytes
        if row_count >= _CHUNK_ROWS or byte_count >= _CHUNK_BYTES:
            yield pa.Table.from_batches(pending)
            pending, row_count, byte_count = [], 0, 0
        if rows is not None and start > rows[-1]:
            break
    if row_count:
        yield pa.Table.from_batches(pending)


def _iterate_chunks(
    files: ResultFiles, table: SourceTable | None, has_id_column: bool
) -> Iterator[Any]:
    cluster_names = files.load_names()

    def read_results(start: int, row_count: int) -> Any:
        rows = read_label_rows(files, slice(start, start + row_count))
        return replace(rows, cluster_names=cluster_names).to_table()

    if table is None:
        for start in range(0, files.row_count, _CHUNK_ROWS):
            yield read_results(start, _CHUNK_ROWS)
        return
    start, source_names = 0, {name.casefold() for name in table.column_names}
    for chunk in iterate_source_rows(table, files.find_dataset_rows()):
        results = read_results(start, len(chunk)).drop_columns(["id"] if has_id_column else [])
        start += len(chunk)
        for name, column in zip(results.column_names, results.columns, strict=True):
            while name in source_names:  # Ignoring case, as SQL databases do.
                name = _COLLISION_PREFIX + name
            chunk = chunk.append_column(name, column)
        yield chunk


def _encode_csv(chunks: Iterator[Any]) -> Iterator[bytes]:
    from pyarrow import csv

    for index, chunk in enumerate(chunks):
        output = io.BytesIO()
        csv.write_csv(escape_formulas(chunk), output, csv.WriteOptions(include_header=index == 0))
        yield output.getvalue()


def _encode_parquet(chunks: Iterator[Any]) -> Iterator[bytes]:
    from pyarrow import parquet

    output, chunk = io.BytesIO(), next(chunks)
    # The writer counts the bytes itself, so `output` can be emptied after each row group.
    with parquet.ParquetWriter(output, chunk.schema) as writer:
        while chunk is not None:
            writer.write_table(chunk)
            yield output.getvalue()
            output.seek(0)
            output.truncate()
            chunk = next(chunks, None)
    yield output.getvalue()
