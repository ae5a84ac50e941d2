"""Data frames keep their column names, text columns and index on the way to the server."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from app import EXAMPLE
from loomsc_core import InputError

FRAME = pd.read_csv(EXAMPLE)
FEATURES = [f"x{number}" for number in range(1, 13)]
IDS = FRAME.iloc[:, 0].tolist()


@pytest.fixture(scope="module")
def job(client):
    return client.wait(client.submit(FRAME, n_clusters=3))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_reordered_columns_are_matched_by_name(client, job, convert):
    frame = convert(FRAME.iloc[:, ::-1].to_dict("list"))
    assert client.upload(frame).reading.columns == FEATURES[::-1]
    predicted = client.predict(job, frame)
    assert predicted.labels.tolist() == client.labels(job).labels.tolist()
    assert predicted.ids == IDS


@pytest.mark.parametrize(
    "index",
    [pd.Index(IDS), pd.RangeIndex(500, 860, 2), pd.Index(np.arange(180)[::-1] ** 2, name="visit")],
    ids=["text", "sliced range", "named integers"],
)
def test_index_becomes_ids_and_not_a_feature(client, job, index):
    frame = FRAME[FEATURES].set_axis(index)
    assert client.upload(frame).reading.columns == FEATURES
    assert list(map(str, client.predict(job, frame).ids)) == list(map(str, index))


def test_negative_column_position_skips_index(client):
    frame = FRAME[[*FEATURES, "class"]].set_axis(IDS)
    reading = client.upload(frame, label_column=-1, ignore_columns="x1,-2").reading
    assert (reading.label_column, reading.columns) == ("class", FEATURES[1:-1])


def test_unnamed_frame_is_sent_as_npy(client):
    assert client.upload(pd.DataFrame(FRAME[FEATURES].to_numpy())).reading.format == "npy"


def test_mixed_and_sparse_columns_are_sent_without_changing_the_frame(client):
    frame = FRAME[FEATURES].astype({"x1": object, "x2": pd.SparseDtype(float)})
    frame.loc[3, "x1"] = "0.5"
    original = frame.copy()
    assert client.upload(frame).reading.columns == FEATURES
    pd.testing.assert_frame_equal(frame, original)


def test_duplicate_column_names_raise_input_error(client):
    with pytest.raises(InputError, match="Duplicate column names"):
        client.upload(FRAME[["x1", "x1"]])
