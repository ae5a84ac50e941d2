"""Arrow IPC files (Feather version 2) and streams."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import pyarrow as pa

from loomsc_core.readers.assembly import assemble_table
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.errors import make_no_samples_error
from loomsc_core.readers.formats.parquet import apply_range_index, get_pandas_index
from loomsc_core.readers.tables.arrow import make_arrow_table
from loomsc_core.readers.tables.table import get_head_length

_FILE_SIGNATURE = b"ARROW1"


def read_arrow(context: ReadContext) -> Dataset:
    """Read an Arrow table in batches. A pandas index becomes the ids."""
    batches: Iterator[pa.RecordBatch]
    with pa.memory_map(str(context.path)) as source:
        if source.read_at(len(_FILE_SIGNATURE), 0) == _FILE_SIGNATURE:
            reader = pa.ipc.open_file(source)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = reader = pa.ipc.open_stream(source)
        schema = reader.schema
        batches = _resize_batches(_validate_batches(context, batches), get_head_length(len(schema)))
        if (head := next(batches, None)) is None:
            raise make_no_samples_error()
        read_batches = partial(_resize_batches, chain([head], batches))
        table = make_arrow_table(context, head, read_batches, get_pandas_index(schema))
        return apply_range_index(context, assemble_table(context, table), schema)


def _validate_batches(
    context: ReadContext, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    n_bytes = 0
    for batch in batches:
        batch.validate(full=True)  # The IPC reader does not check offsets or indices.
        n_bytes += batch.nbytes
        context.check_decoded_size(n_bytes)
        yield batch


def _resize_batches(batches: Iterable[pa.RecordBatch], n_rows: int) -> Iterator[pa.RecordBatch]:
    """Yield batches of `n_rows`, since a writer's batch may be one row or the whole table."""
    pending: list[pa.RecordBatch] = []
    n_pending = 0
    for batch in batches:
        while len(batch):
            pending.append(batch[: n_rows - n_pending])
            batch, n_pending = batch[len(pending[-1]) :], n_pending + len(pending[-1])
            if n_pending == n_rows:
                yield pa.concat_batches(pending)
                pending, n_pending = [], 0
    if pending:
        yield pa.concat_batches(pending)
