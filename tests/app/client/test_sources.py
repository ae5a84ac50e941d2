"""Directories, strings, records, imports and resumable uploads."""

import io
import tarfile
import time
import tracemalloc
from dataclasses import replace
from decimal import Decimal
from itertools import combinations

import httpx
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from app import EXAMPLE
from app.client import ApiError, Client, ConnectionFailed, datasets
from app.client.uploads import build_upload_arguments
from benchmarks.harness.processes import wait_until
from benchmarks.harness.service import Server
from benchmarks.harness.webhooks import WEBHOOK_SETTINGS, Receiver
from loomsc_core import InputError, readers

ARRAY = np.random.default_rng(0).random((40_000, 16))  # About 5 MiB.
TOPICS = [
    ["refund", "invoice", "payment", "charged", "card", "billing", "receipt"],
    ["login", "password,", "reset\n", "locked", "account", "email", "token"],
]
TEXTS = [
    " ".join(words)
    for pair in zip(*(combinations(x, 5) for x in TOPICS), strict=True)
    for words in pair
]


@pytest.fixture
def image_directory(tmp_path):
    root, rng = tmp_path / "images", np.random.default_rng(0)
    for name in ("b/1.png", "a/größe.png", f"a/{'long' * 40}.png", "a b/2.png", ".cache/3.png"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(8, 8), dtype=np.uint8)).save(root / name)
    (root / ".env").write_text("KEY=1")
    (root / "b/link.png").symlink_to("1.png")
    (root / "loop").symlink_to(".")
    return root


@pytest.fixture
def resumable(monkeypatch):
    monkeypatch.setattr(datasets, "RESUMABLE_MIN_BYTES", 2**20)


def test_uploaded_directory_is_read_like_local_directory(client, image_directory, tmp_path):
    expected = readers.read(image_directory, folder=tmp_path)
    dataset = client.upload(image_directory)
    assert (dataset.filename, dataset.n_samples) == ("images.tar", 5)
    assert dataset.warnings == expected.warnings
    job = client.wait(client.submit(dataset, n_clusters=2))
    assert client.predict(job, image_directory).ids == expected.ids.tolist()


def test_directory_archive_omits_hidden_files(image_directory):
    content = b"".join(build_upload_arguments(image_directory, {})["content"])
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        assert [name for name in archive.getnames() if name.startswith(".")] == []


def test_directory_is_streamed_in_bounded_memory(tmp_path):
    with (tmp_path / "large.npy").open("wb") as file:
        file.truncate(2**26)
    tracemalloc.start()
    content = build_upload_arguments(tmp_path, {})["content"]
    sent = sum(map(len, content))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sent == content.size > 10 * peak


def test_content_from_any_offset_is_the_suffix(image_directory):
    for source in (image_directory, EXAMPLE, ARRAY[:9], pd.read_csv(EXAMPLE), TEXTS):
        content = build_upload_arguments(source, {})["content"]
        whole = b"".join(content)
        for offset in (*range(1, content.size, 509), content.size):
            assert b"".join(replace(content, offset=offset)) == whole[offset:]


def test_empty_directory_and_truncated_file_raise(client, tmp_path):
    with pytest.raises(InputError):
        client.upload(tmp_path)
    with pytest.raises(FileNotFoundError):
        client.upload("")
    (path := tmp_path / "table.csv").write_text("a,b\n1,2\n")
    content = build_upload_arguments(path, {})["content"]
    path.write_text("a")
    with pytest.raises(OSError, match="truncated"):
        list(content)


def test_strings_are_clustered_and_predicted_in_any_container(client):
    job = client.wait(client.submit(TEXTS, n_clusters=2, encoder="tfidf"))
    expected = client.labels(job).labels[:2].tolist()
    assert sorted(expected) == [0, 1]
    for convert in (tuple, np.array, pd.Series):
        assert client.predict(job, convert(TEXTS[:2])).labels.tolist() == expected
    assert client.predict(job, TEXTS[1:2]).labels.tolist() == expected[1:]


def test_records_keep_types_and_missing_values(client):
    records = [
        {"size": np.int64(x), "price": Decimal(x) / 4, "day": pd.Timestamp(2024, 1, x), "zip": x}
        for x in (13, 17, 20, 28)
    ]
    records[1] |= {"size": float("nan"), "price": pd.NA, "day": pd.NaT}
    reading = client.upload(records, column_types={"zip": "categorical"}).reading
    types = ["numeric", "numeric", "datetime", "categorical"]
    assert (list(reading.column_types.values()), reading.n_missing) == (types, 3)


def test_single_record_is_predicted(client):
    job = client.wait(client.submit(EXAMPLE, n_clusters=3))
    predicted = client.predict(job, pd.read_csv(EXAMPLE)[5:6].to_dict("records"))
    assert (predicted.ids, predicted.labels[0]) == (["p006"], client.labels(job).labels[5])


def test_broken_upload_resumes_from_stored_offset(server, api, resumable):
    offsets, fractions = [], []

    def break_first_connection(fraction):
        fractions.append(fraction)
        if len(fractions) == 3:
            raise httpx.WriteError("Connection reset")

    def record_offset(request):
        if request.method == "PATCH":
            offsets.append(int(request.headers["Upload-Offset"]))
        elif offsets and "/uploads/" in request.url.path and request.method == "GET":
            wait_until(lambda: api.fetch(request.url.path)["offset"])

    with Client(server.url) as client:
        client._http.event_hooks["request"] = [record_offset]
        dataset = client.upload(ARRAY, on_sent=break_first_connection, name="Resumed")
        rows = client.get_preview(dataset, limit=1).rows
    assert (dataset.name, dataset.filename, dataset.n_samples) == ("Resumed", "array.npy", 40_000)
    assert rows[0] == pytest.approx(ARRAY[0])
    assert offsets[0] == 0 < offsets[-1]
    assert fractions[-1] == 1
    assert api.fetch("/v1/uploads")["items"] == []


def test_upload_without_progress_fails_after_timeout(server, api, resumable, monkeypatch):
    def fail_patch(request):
        if request.method == "PATCH":
            raise httpx.ConnectError("Network is unreachable")

    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    with Client(server.url, timeout=30) as client, pytest.raises(ConnectionFailed):
        client._http.event_hooks["request"] = [fail_patch]
        client.upload(ARRAY)
    assert delays == [0.5, 1, 2, 4, 8, 8, 8]
    assert api.fetch("/v1/uploads")["items"] == []


def test_resumable_submission_separates_options_and_cleans_up(client, resumable):
    job = client.submit(ARRAY[:9000], n_clusters=2, ignore_columns=[0], tags=["large"])
    client.delete(job)
    assert (job.tags, client.dataset(job.dataset_id).sample_shape) == (["large"], (15,))
    with pytest.raises(ApiError, match="n_clusters"):
        client.submit(ARRAY[:9000], n_clusters=9001)
    assert next(client.list_datasets()).id == job.dataset_id


def test_idempotency_key_of_large_upload_holds_across_calls(client, resumable):
    first, second = (client.upload(ARRAY, idempotency_key="resumable") for _ in range(2))
    assert first.id == second.id


def test_imported_dataset_is_clustered_with_webhook(tmp_path):
    settings = {"import_prefixes": EXAMPLE.parent.as_uri(), **WEBHOOK_SETTINGS}
    with (
        Receiver() as receiver,
        Server(tmp_path, **settings) as server,
        Client(server.url) as client,
    ):
        dataset = client.import_dataset(EXAMPLE.as_uri(), ignore_columns=["x1"])
        assert (dataset.url, dataset.sample_shape) == (EXAMPLE.as_uri(), (11,))
        job = client.submit(dataset, n_clusters=3, webhook_url=receiver.url)
        wait_until(lambda: (webhook := client.job(job).webhook) and webhook.attempts)
        assert client.job(job).webhook.status == "delivered"
