import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal


def make_parquet(**columns):
    return lambda path: pq.write_table(pa.table(columns), path)


def test_parquet_float32_vectors_keep_dtype(read_dataset, values):
    single = values.astype(np.float32)
    vectors = pa.FixedSizeListArray.from_arrays(single.ravel(), 3)
    samples = read_dataset(lambda path: pq.write_table(pa.table({"v": vectors}), path, 7)).samples
    assert samples.dtype == np.float32
    assert_array_equal(samples, single)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(30) ** 2, name="customer"),
        pd.Index(np.arange(30) + 0.5, name="depth"),
        pd.RangeIndex(100, 160, 2, name="customer"),
        pd.RangeIndex(10, 40),
        pd.Index([f"s{i}" for i in range(30)], name="site"),
        pd.MultiIndex.from_arrays([np.arange(30) * 7, np.arange(30) % 4], names=["unit", "visit"]),
    ],
)
def test_parquet_index_becomes_ids(read_dataset, frame, values, index):
    dataset = read_dataset(frame.set_axis(index).to_parquet())
    assert_array_equal(dataset.samples, values)
    assert dataset.ids.tolist() == list(map(str, index.get_level_values(0)))


def test_parquet_default_index_adds_no_ids(read_dataset, frame):
    assert read_dataset(frame.to_parquet()).ids is None


def test_parquet_decimals_are_exact(read_dataset):
    ids = [str(10**22 + index) for index in range(3)]
    amounts = ["0.10", "1234.567", "-0.000000000000000007"]
    dataset = read_dataset(
        make_parquet(
            id=pa.array(ids).cast(pa.decimal128(38, 0)),
            a=pa.array(amounts).cast(pa.decimal128(38, 18)),
        )
    )
    assert dataset.ids.tolist() == ids
    assert dataset.samples[:, 0].tolist() == list(map(float, amounts))


def test_parquet_uuids_become_canonical_ids(read_dataset):
    ids = [uuid.UUID(int=2**127 + index) for index in range(3)]
    column = pa.array([value.bytes for value in ids], pa.uuid())
    assert read_dataset(make_parquet(id=column, a=[0.5, 1, 2])).ids.tolist() == list(map(str, ids))
    hex_ids = read_dataset(make_parquet(id=column.storage, a=[0.5, 1, 2])).ids
    assert hex_ids.tolist() == [value.hex for value in ids]


@pytest.mark.parametrize("list_type", [pa.list_view, pa.large_list_view, pa.large_list])
def test_parquet_list_types_are_vectors(read_dataset, values, list_type):
    vectors = pa.array(values.tolist(), list_type(pa.float64()))
    assert_array_equal(read_dataset(make_parquet(v=vectors)).samples, values)
