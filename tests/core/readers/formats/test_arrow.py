import gzip
import io

import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tests.core.readers.builders import make_zip


def make_ipc(table, open_writer=pa.ipc.new_file, compression=None):
    file, options = io.BytesIO(), pa.ipc.IpcWriteOptions(compression=compression)
    with open_writer(file, table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=7)
    return file.getvalue()


@pytest.mark.parametrize("open_writer", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_file_and_stream_give_samples_ids_and_labels(
    read_dataset, labeled_frame, values, open_writer, compression
):
    table = pa.Table.from_pandas(labeled_frame.astype({"label": "category"}).set_index("id"))
    dataset = read_dataset(make_ipc(table, open_writer, compression))
    assert_array_equal(dataset.samples, values)
    assert dataset.ids.tolist() == labeled_frame["id"].tolist()
    assert (dataset.reading.format, dataset.reading.n_classes) == ("arrow", 3)


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: make_zip({"a.feather": data})])
def test_packed_file_with_string_views_and_vectors_is_read(read_dataset, values, pack):
    ids = [f"an id of more than 12 bytes {index}" for index in range(30)]
    table = pa.table({"id": pa.array(ids, pa.string_view()), "embedding": values.tolist()})
    dataset = read_dataset(pack(make_ipc(table)))
    assert_array_equal(dataset.samples, values)
    assert dataset.ids.tolist() == ids


@pytest.mark.parametrize("open_writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_truncated_or_empty_file_raises(get_read_error, frame, open_writer):
    table = pa.Table.from_pandas(frame)
    assert get_read_error(make_ipc(table, open_writer)[:-30]).startswith("broken_file")
    assert get_read_error(make_ipc(table[:0], open_writer)).startswith("no_samples")
