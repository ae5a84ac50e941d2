"""Sample pages and exports, from plain directories."""

import csv
import io
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from pyarrow import Table, parquet
from pyarrow import csv as arrow_csv

from app.results import export
from app.results.explanations import save_explanations
from app.results.files import ResultFiles, make_default_explanation
from app.results.samples import SampleSource, list_samples
from app.results.schemas import SampleQuery
from loomsc_core import readers
from loomsc_core.errors import LimitError


def write_result(directory, row_count, ids=None):
    """Store three clusters, outliers, and confidences with many ties."""
    rng = np.random.default_rng(0)
    np.save(directory / "labels.npy", rng.integers(-1, 3, row_count, np.int32))
    np.save(directory / "confidence.npy", rng.integers(0, 9, row_count).astype(np.float32) / 8)
    save_explanations(directory, [make_default_explanation(label) for label in range(3)])
    if ids is not None:
        readers.save_ids(directory / readers.IDS_FILE, np.array(ids))
    return ResultFiles(directory.joinpath, row_count, ids is not None)


def store_dataset(directory, path, **options):
    (directory := directory / "dataset").mkdir()
    dataset = readers.read(path, folder=directory, options=readers.ReadOptions(**options))
    dataset.save(directory)
    return readers.SourceTable.open(directory), dataset.layout


def store_matrix(directory, shape):
    np.save(directory / "matrix.npy", np.arange(np.prod(shape)).reshape(shape) + 0.5)
    return store_dataset(directory, directory / "matrix.npy")


@pytest.mark.parametrize("sort", ["confidence", "-confidence"])
def test_pages_with_tied_keys_follow_stable_sort(tmp_path, sort):
    files = write_result(tmp_path, 200)
    keys = files.load_array("confidence") * (-1 if sort.startswith("-") else 1)
    queries = (SampleQuery(sort=sort, offset=offset, limit=7) for offset in range(0, 220, 7))
    pages = (list_samples(files, SampleSource(None), query) for query in queries)
    indices = [item.index for page in pages for item in page.items]
    assert indices == np.argsort(keys, kind="stable").tolist()


@pytest.mark.parametrize(
    ("ids", "sample_id", "expected"),
    [
        (["a", "7", "a"], "a", [0, 2]),
        (["a", "7", "007"], "7", [1]),
        ([3, 7, 9], "7", [1]),
        ([3, 7, 9], "x", []),
        (None, "2", [2]),
        (None, "-1", []),
        (None, "9" * 5000, []),
    ],
)
def test_id_filter_returns_every_exact_match(tmp_path, ids, sample_id, expected):
    files = write_result(tmp_path, 3, ids)
    page = list_samples(files, SampleSource(None), SampleQuery(id=sample_id))
    assert [item.index for item in page.items] == expected


def test_last_sorted_page_of_million_rows_allocates_under_40_mib(tmp_path):
    files = write_result(tmp_path, 1_000_000)
    tracemalloc.start()
    page = list_samples(files, SampleSource(None), SampleQuery(sort="-confidence", offset=999_990))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ([item.confidence for item in page.items], page.next_cursor) == ([0] * 10, None)
    assert peak_bytes < 40 * 2**20


def test_wide_table_has_bounded_pages_and_refuses_export(tmp_path):
    table, layout = store_matrix(tmp_path, (4, export.MAX_EXPORT_COLUMNS + 1))
    files = write_result(tmp_path, 4)
    page = list_samples(files, SampleSource(table), SampleQuery())
    assert (len(page.items[0].values), page.n_columns) == (200, export.MAX_EXPORT_COLUMNS + 1)
    with pytest.raises(LimitError, match="details=true"):
        export.stream_export(files, table, layout, "csv")


def test_export_keeps_colliding_columns_and_escapes_formulas(tmp_path):
    header = ["Label", "confidence", "loomsc_confidence", "=SUM(A1)", "note"]
    notes = ["=1+1", "@x", "-1e5", 'a,"b"\nc']
    rows = [[f"c{i % 2}", i + 0.5, -i - 0.5, i * 1.5, note] for i, note in enumerate(notes)]
    with (tmp_path / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    table, layout = store_dataset(tmp_path, tmp_path / "table.csv")
    files = write_result(tmp_path, 4)
    text = b"".join(export.stream_export(files, table, layout, "csv")).decode()
    actual_header, *actual = csv.reader(io.StringIO(text, newline=""))
    added = ["id", "loomsc_label", "loomsc_loomsc_confidence", "cluster_name"]
    assert actual_header == [*header[:3], "'=SUM(A1)", "note", *added]
    assert [row[4] for row in actual] == ["'=1+1", "'@x", *notes[2:]]
    assert [row[:3] for row in actual] == [list(map(str, row[:3])) for row in rows]
    content = b"".join(export.stream_export(files, table, layout, "parquet"))
    assert parquet.read_table(io.BytesIO(content))["note"].to_pylist() == notes


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_export_of_many_chunks_keeps_rows_of_split_aligned(tmp_path, monkeypatch, format):
    monkeypatch.setattr(export, "_CHUNK_ROWS", 100)
    table, layout = store_matrix(tmp_path, (3000, 2))
    short_batches = Table.from_batches(table.iterate_batches()).to_batches(max_chunksize=64)
    monkeypatch.setattr(table, "iterate_batches", lambda: short_batches)
    rows = np.r_[5:300:2, 1500:2100]
    np.save(tmp_path / "rows.npy", rows)
    files = write_result(tmp_path, len(rows), rows)
    parts = list(export.stream_export(files, table, layout, format))
    read = arrow_csv.read_csv if format == "csv" else parquet.read_table
    exported = read(io.BytesIO(b"".join(parts))).to_pydict()
    assert len(parts) > 4
    assert (exported["id"], exported["0"]) == (rows.tolist(), (2 * rows + 0.5).tolist())
    assert exported["label"] == files.load_array("labels").tolist()


def test_export_and_report_import_no_server_library():
    script = (
        "import sys, app.results.export, app.results.report, app.results.explanations\n"
        "print({'fastapi', 'sqlalchemy', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
