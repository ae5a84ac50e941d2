"""Random access to stored ids, against parsing the whole file."""

import json
import tracemalloc

import numpy as np
import orjson
import pyarrow as pa
import pytest
from pyarrow import parquet

from app.results import ids as ids_module
from app.results.ids import IdFile
from app.results.label_formats import FORMATS, LabelRows

SERIALIZERS = {"json": lambda ids: json.dumps(ids).encode(), "orjson": orjson.dumps}


def write_ids(directory, ids, serializer="json"):
    path = directory / "ids.json"
    path.write_bytes(SERIALIZERS[serializer](ids))
    return IdFile(path, len(ids))


@pytest.mark.parametrize("serializer", SERIALIZERS)
@pytest.mark.parametrize("block_bytes", [1, 2, 7, 64, 2**16])
@pytest.mark.parametrize("id_type", [str, int])
def test_id_lookups_equal_parsed_list(tmp_path, monkeypatch, serializer, block_bytes, id_type):
    monkeypatch.setattr(ids_module, "_BLOCK_BYTES", block_bytes)
    rng = np.random.default_rng(0)
    ids = rng.integers(-(2**62), 2**62, 300).tolist()
    if id_type is str:
        ids = ["".join(rng.choice([*'\\\\"",[] \né😀'], rng.integers(9))) for _ in ids]
    id_file = write_ids(tmp_path, ids, serializer)
    for start, stop in [(0, 300), (0, 1), (299, 300), (300, 300), *rng.integers(300, size=(30, 2))]:
        assert id_file.read_range(range(start, stop)) == ids[start:stop]
    rows = rng.integers(300, size=400).tolist()
    assert id_file.read_rows(rows) == [ids[row] for row in rows]
    assert [item for _, block in id_file.iterate_blocks() for item in block] == ids
    with pytest.raises(IndexError):
        id_file.read_rows([300])


def test_page_of_million_ids_allocates_under_2_mib(tmp_path):
    id_file = write_ids(tmp_path, [f"sample-{row}" for row in range(1_000_000)])
    tracemalloc.start()
    page = id_file.read_range(range(700_000, 700_100))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert page == [f"sample-{row}" for row in range(700_000, 700_100)]
    assert peak_bytes < 2 * 2**20


def test_integer_ids_stay_integers_in_every_format(tmp_path):
    rows = LabelRows(np.array([0, 1]), np.ones(2), range(1, 3), write_ids(tmp_path, [4, -7, 9]), [])
    encoded = {name: write(rows) for name, (_, write) in FORMATS.items()}
    assert json.loads(encoded["json"])["ids"] == [-7, 9]
    assert encoded["csv"] == b"id,label,confidence\n-7,0,1\n9,1,1\n"
    assert parquet.read_table(pa.BufferReader(encoded["parquet"]))["id"].to_pylist() == [-7, 9]
