import io
import json

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp

from loomsc_core.errors import InputError
from loomsc_core.readers import SourceTable, source
from tests.core.readers.builders import to_csv


@pytest.fixture
def open_source(read_dataset, directory):
    def open_source(content, **options):
        read_dataset(content, **options).save(directory)
        return SourceTable.open(lambda name: (directory / name).resolve(strict=True))

    return open_source


def test_rows_keep_every_column_and_its_spelling(open_source):
    content = (
        "id,a,plan,zip,day,skip,label\n007,1.5, Free,02134,31.01.2024,x,A\n8,,FREE,,01.02.2024,,b\n"
    )
    table = open_source(content, ignore_columns="skip", missing="mean")
    assert table.column_names == ["id", "a", "plan", "zip", "day", "skip", "label"]
    expected = [
        ["8", None, "FREE", None, "01.02.2024", None, "b"],
        ["007", 1.5, " Free", "02134", "31.01.2024", "x", "A"],
    ]
    assert [list(row.values()) for row in table.read_rows([1, 0])] == expected
    assert pa.Table.from_batches(table.iterate_batches()).to_pylist() == table.read_rows([0, 1])
    assert table.read_rows([1], ["plan"]) == [{"plan": "FREE"}]


def test_batches_share_a_schema_and_keep_declared_types(open_source, customers, monkeypatch):
    monkeypatch.setattr(source, "_MAX_BATCH_ROWS", 7)
    table = open_source(customers.to_parquet())
    batches = list(table.iterate_batches())
    assert len(batches) == 5
    assert pa.Table.from_batches(batches).to_pylist() == pa.table(customers).to_pylist()
    assert json.loads(json.dumps(table.read_rows([0])))[0]["seen"].startswith("2023-12-20 12:00")


def test_numeric_table_is_stored_once(open_source, frame, directory):
    assert open_source(to_csv(frame)).read_rows([4]) == frame[4:5].to_dict("records")
    assert {path.name for path in directory.iterdir()} == {"samples.npy", "dataset.json"}


def test_dataset_without_a_stored_source_gives_ids_and_features(
    open_source, labeled_frame, directory
):
    open_source(to_csv(labeled_frame))
    (directory / "source.arrow").unlink()
    metadata = json.loads((directory / "dataset.json").read_text())
    del metadata["has_source"]
    (directory / "dataset.json").write_text(json.dumps(metadata))
    expected = labeled_frame[:2].drop(columns="label").to_dict("records")
    assert SourceTable.open(directory).read_rows([0, 1]) == expected


def test_sparse_matrix_is_rebuilt_with_positions_as_names(open_source):
    sp.save_npz(file := io.BytesIO(), sp.csr_array([[0, 4.0], [2.5, 0]]))
    (batch,) = open_source(file.getvalue()).iterate_batches()
    assert batch.to_pydict() == {"0": [0, 2.5], "1": [4, 0]}
    assert batch.schema.types == [pa.float64(), pa.int64()]


def test_images_raise_not_a_table(open_source):
    with pytest.raises(InputError, match="images"):
        open_source(np.zeros((3, 8, 8), np.uint8))
