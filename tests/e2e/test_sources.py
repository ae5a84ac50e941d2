"""Imports, resumable uploads and previews, with real workers."""

import os
import shutil
import socket
import subprocess

import numpy as np
import pytest
from PIL import Image

from app import EXAMPLE
from benchmarks.harness.processes import wait_until
from benchmarks.harness.samples import encode_npy
from benchmarks.harness.service import Server, assert_problem, open_partial_patch

MAX_UPLOAD_BYTES = 1_000_000


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The allowed directory. It contains the data directory, and has a forbidden sibling."""
    root = tmp_path_factory.mktemp("sources") / "in"
    for directory in (root / "nested", root.with_name("in-private")):
        directory.mkdir(parents=True)
        shutil.copy(EXAMPLE, directory / "a b.csv")
    return root


@pytest.fixture(scope="module")
def server(root):
    settings = {"import_prefixes": root, "max_upload_bytes": MAX_UPLOAD_BYTES}
    with Server(root, light_concurrency=1, small_job_seconds=0, **settings) as server:
        yield server


def create_dataset(api, **fields):
    return api.post("/v1/datasets?wait=150", json=fields)


def test_imported_file_is_read_with_options_and_left_unchanged(api, root):
    (root / "latest").symlink_to("nested/a b.csv")
    for url in [(root / "nested/a b.csv").as_uri(), str(root / "latest")]:
        dataset = create_dataset(api, url=url, label_column="none", ignore_columns=["class"]).json()
        assert (dataset["n_samples"], dataset["url"]) == (180, url)
        assert dataset["reading"]["label_column"] is None
    np.save(source := root / "a.npy", np.eye(8, dtype=np.float32))
    dataset = api.post("/v1/datasets?wait=150", data={"url": str(source)}).json()
    assert (dataset["filename"], source.stat().st_nlink) == ("a.npy", 1)
    api.delete(dataset["links"]["self"])
    assert np.array_equal(np.load(source), np.eye(8))


def test_imported_directory_of_images_has_paths_as_ids(api, root):
    names = [f"{label}/{index}.png" for label in ("cat", "dog") for index in range(3)]
    for seed, name in enumerate(names):
        (root / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(seed).integers(256, size=(16, 16), dtype=np.uint8)
        Image.fromarray(pixels).save(root / "images" / name)
    dataset = create_dataset(api, url=f"{root}/images/").json()
    assert (dataset["sample_shape"], dataset["reading"]["n_classes"]) == ([16, 16], 2)
    job = api.wait_for_task(api.submit(dataset, n_clusters=2))
    assert api.fetch(job["links"]["labels"])["ids"] == names
    assert_problem(api.get(dataset["links"]["preview"]), 422, "not_a_table")


def test_import_outside_the_prefix_or_of_own_storage_is_rejected(api, root):
    private_file = root.with_name("in-private") / "a b.csv"
    (root / "links").mkdir()
    (root / "links/file.csv").symlink_to(private_file)
    (root / "escape").symlink_to(private_file.parent)
    (root / "own").symlink_to("data")
    paths = ["-private/a b.csv", "/../in-private/a b.csv", "/%2e%2e/in-private/a b.csv", "/a%00"]
    paths += ["/links/file.csv", "/links", "/escape/a b.csv", "/escape/absent"]
    paths += ["/data/records.sqlite", "/own/files", ""]
    for url in [*(f"file://{root}{path}" for path in paths), "a b.csv", str(api.base_url)]:
        assert_problem(create_dataset(api, url=url), 422, "import_not_allowed")


def test_unreadable_or_oversized_import_fails_with_its_cause(api, root):
    os.mkfifo(root / "fifo")
    (root / "empty").mkdir()
    (root / "loop").mkdir()
    (root / "loop/self").symlink_to(".")
    for name in ("fifo", "empty", "absent", "loop"):
        assert_problem(create_dataset(api, url=str(root / name)), 422, "import_failed")
    (root / "large").write_bytes(bytes(MAX_UPLOAD_BYTES + 1))
    assert_problem(create_dataset(api, url=str(root / "large")), 413, "request_too_large")
    assert_problem(create_dataset(api, url=str(root), lable_column="a"), 422, "unknown_option")


@pytest.mark.parametrize(
    "document",
    [
        [{"url": f"page-{n}", "x": n * 1.5, "y": -n} for n in range(3)],
        {"url": ["a", "b", "c"], "x": [1.5, 2, 3], "y": [4, 6, 5]},
        {"url": "the origin", "data": [[1.5, 4], [2, 6], [3, 5]]},
    ],
)
def test_json_data_with_url_key_is_read_as_a_file(api, document):
    dataset = api.post("/v1/datasets?wait=150", json=document).json()
    assert (dataset["n_samples"], dataset["url"]) == (3, None)


def test_upload_resumes_with_curl_after_disconnect_and_is_read_again(api, server, tmp_path):
    np.save(path := tmp_path / "a.npy", np.random.default_rng(0).random((100, 1000)))
    content = path.read_bytes()
    upload = api.create_upload(len(content))
    link = f"/v1/uploads/{upload['id']}"
    with open_partial_patch(server.port, upload, content[:1000]):  # An idle connection.
        wait_until(lambda: api.fetch(link)["offset"] == 1000)
    with open_partial_patch(server.port, api.fetch(link), content[1000:-1]) as connection:
        connection.shutdown(socket.SHUT_WR)
        wait_until(lambda: len(server.find_log_events("Request completed", path=link)) == 2)
    offset = api.head(link).headers["upload-offset"]
    assert int(offset) > len(content) / 2  # uvicorn discards its own buffer at a disconnect.
    command = ["curl", "-fsS", "--noproxy", "*", "-X", "PATCH", "-T", path, "-C", offset]
    command += [
        "-H",
        f"Upload-Offset: {offset}",
        "-H",
        "Content-Type: application/offset+octet-stream",
    ]
    subprocess.run([*command, server.url + link], check=True)

    assert_problem(create_dataset(api, upload_id=upload["id"], id_column="absent"), 422)
    previews = (
        api.fetch(dataset["links"]["preview"], limit=100)
        for dataset in (create_dataset(api, upload_id=upload["id"]).json(), api.upload(path))
    )
    assert next(previews) == next(previews)


def test_preview_has_columns_and_rows_with_or_without_stored_file(api, server):
    content = b"id,income,plan,note\n" + b"".join(
        b"c%d,%d.5,%s,x\n" % (n, n, [b"free", b"=1+1", b""][n % 3]) for n in range(30)
    )
    dataset = api.upload(content, id_column="id", ignore_columns="note")
    preview = api.fetch(dataset["links"]["preview"], limit=3)
    assert [(column["name"], column["role"]) for column in preview["columns"]] == [
        ("id", "id"),
        ("income", "feature"),
        ("plan", "feature"),
        ("note", "ignored"),
    ]
    assert [column["type"] for column in preview["columns"][1:3]] == ["numeric", "categorical"]
    assert preview["rows"] == [
        ["c0", 0.5, "free", "x"],
        ["c1", 1.5, "=1+1", "x"],
        ["c2", 2.5, None, "x"],
    ]
    next(server.data_dir.glob(f"files/{dataset['id']}/*/preview.json")).unlink()
    assert api.fetch(dataset["links"]["preview"], limit=3) == preview

    wide = api.fetch(api.upload(encode_npy(np.eye(12, 300)))["links"]["preview"])
    assert (len(wide["rows"]), len(wide["columns"]), wide["n_columns"]) == (10, 200, 300)
