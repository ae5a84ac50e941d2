"""Parquet tables."""

from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from loomsc_core.readers.assembly import assemble_table
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset, to_id_array
from loomsc_core.readers.errors import make_no_samples_error
from loomsc_core.readers.tables.arrow import make_arrow_table
from loomsc_core.readers.tables.table import get_head_length


def read_parquet(context: ReadContext) -> Dataset:
    """Read a Parquet table in batches. A pandas index becomes the ids."""
    with ParquetFile(context.path, buffer_size=2**16, pre_buffer=False) as file:
        _check_size(context, file)
        schema = file.schema_arrow
        head = next(file.iter_batches(get_head_length(len(schema))), None)
        if head is None:
            raise make_no_samples_error()
        table = make_arrow_table(context, head, file.iter_batches, get_pandas_index(schema))
        context.check_shape((file.metadata.num_rows, len(table.columns.kinds)))
        return apply_range_index(context, assemble_table(context, table), schema)


def get_pandas_index(schema: pa.Schema) -> list[Any]:
    """Return the levels of a pandas index: the name of a column, or the description of a range."""
    return list((schema.pandas_metadata or {}).get("index_columns", []))


def apply_range_index(context: ReadContext, dataset: Dataset, schema: pa.Schema) -> Dataset:
    """Take the ids from an evenly spaced index, which pandas does not store as a column."""
    for index in get_pandas_index(schema):
        if isinstance(index, dict) and dataset.ids is None and not context.options.id_column:
            ids = range(index["start"], index["stop"], index["step"])
            if len(ids) == len(dataset.samples) and (index["name"] or ids != range(len(ids))):
                dataset.ids = to_id_array(list(map(str, ids)))
                dataset.reading.id_column = index["name"]
    return dataset


def _check_size(context: ReadContext, file: ParquetFile) -> None:
    metadata = file.metadata
    context.check_shape((metadata.num_rows, metadata.num_columns))
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    context.check_decoded_size(sum(group.total_byte_size for group in groups))
    # Run-length encoding hides repeated values from total_byte_size.
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    context.check_decoded_size(sum(chunk.num_values for chunk in chunks))
