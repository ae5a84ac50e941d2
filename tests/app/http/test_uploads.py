import json
import pickle
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app import EXAMPLE
from benchmarks.harness.processes import require_program, wait_until
from benchmarks.harness.samples import encode_npy, make_plane_samples
from benchmarks.harness.service import assert_problem

SAMPLES = make_plane_samples()[0]
FORM = {"Content-Type": "multipart/form-data; boundary=B"}
FILE_PART = (
    b'--B\r\nContent-Disposition: form-data; name="file"; filename="x.csv"\r\n\r\n1,2\n3,4\n'
)


def run_curl(server, path, *arguments):
    command = [require_program("curl"), "--silent", "--noproxy", "*", *arguments, server.url + path]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


@pytest.fixture
def assert_nothing_stored(api, server):
    def get_state():
        return server.list_stored_files(), api.fetch("/v1/datasets"), api.fetch("/v1/jobs")

    files, *lists = get_state()
    yield
    wait_until(lambda: get_state()[0] <= files, timeout=5)
    assert list(get_state()[1:]) == lists


@pytest.mark.parametrize(
    ("path", "arguments", "filename"),
    [
        ("/v1/datasets", ["-F", f"file=@{EXAMPLE}"], "example.csv"),
        ("/v1/datasets", ["-F", f"file=<{EXAMPLE}"], None),
        ("/v1/datasets", ["-T", EXAMPLE], None),
        ("/v1/datasets/", ["-T", EXAMPLE], "example.csv"),
        ("/v1/datasets?filename=../a%00.CSV", ["-X", "POST", "-T", EXAMPLE], "a.CSV"),
        ("/v1/datasets", ["--data-binary", f"@{EXAMPLE}"], None),
        ("/v1/datasets", ["-H", "Transfer-Encoding: chunked", "-T", EXAMPLE], None),
    ],
)
def test_every_curl_upload_style_creates_dataset(server, path, arguments, filename):
    dataset = run_curl(server, path, *arguments)
    assert (dataset["status"], dataset["filename"]) == ("ready", filename)
    assert (dataset["n_samples"], dataset["sample_shape"]) == (180, [12])
    assert dataset["reading"]["label_column"] == "class"


def test_every_curl_request_style_creates_job(server):
    first = run_curl(server, "/v1/jobs?wait=60&n_clusters=3", "-T", EXAMPLE)
    dataset_id = first["dataset_id"]
    others = [
        ["-F", "n_clusters=3", "-F", f"file=@{EXAMPLE}", "-F", "width="],
        ["-F", "n_clusters=3", "-F", f"dataset_id={dataset_id}"],
        ["-d", json.dumps({"dataset_id": dataset_id, "n_clusters": 3})],
        ["-d", f"dataset_id={dataset_id}", "-d", "n_clusters=3"],
    ]
    for job in [first, *(run_curl(server, "/v1/jobs?wait=60", *arguments) for arguments in others)]:
        assert (job["status"], job["params"]) == ("succeeded", {"n_clusters": 3})


def test_unread_upload_gets_202_and_accepts_jobs(api):
    response = api.post("/v1/datasets?wait=0", content=encode_npy(SAMPLES))
    assert (response.status_code, response.json()["status"]) == (202, "reading")
    job = api.submit(response.json(), n_clusters=3)
    assert api.fetch(response.headers["Location"], wait=60)["status"] == "ready"
    assert api.wait_for_task(job)["status"] == "succeeded"


def test_job_includes_dataset_warnings(api):
    lines = EXAMPLE.read_bytes().splitlines()
    lines[5] = b",".join([b"p005", b"", *lines[5].split(b",")[2:]])
    job = api.cluster(b"\n".join(lines), n_clusters=3, missing="mean")
    warnings = api.fetch(job["links"]["dataset"])["warnings"]
    assert warnings
    assert job["warnings"][: len(warnings)] == warnings


@pytest.mark.parametrize("route", ["/v1/datasets", "/v1/jobs"])
@pytest.mark.parametrize(
    "content",
    [
        encode_npy(np.where(SAMPLES[5, 2] == SAMPLES, np.inf, SAMPLES)),
        b"1,2,3\n4,5,6\n7,8\n1,2,4\n",
        pickle.dumps(SAMPLES),
        b"",
    ],
    ids=["infinity", "ragged", "pickle", "empty"],
)
def test_invalid_file_gets_422_without_server_path(
    api, server, assert_nothing_stored, route, content
):
    assert str(server.directory) not in assert_problem(api.send_file(route, content), 422)["detail"]


@pytest.mark.parametrize("route", ["/v1/datasets", "/v1/jobs"])
def test_empty_body_error_says_missing_or_empty(api, route):
    assert "missing or empty" in assert_problem(api.post(route, content=b""), 422)["detail"]


@pytest.mark.parametrize(
    ("fields", "code", "expected_text"),
    [
        ({"n_clusters": 121}, "too_many_clusters", "120"),
        ({"n_clusters": 0}, "invalid_parameter", "n_clusters"),
        ({"k": 3}, "unknown_parameter", "Did you mean 'n_clusters'"),
        ({"label_colum": "a"}, "unknown_parameter", "Did you mean 'label_column'"),
        ({"missing": "drop"}, "invalid_option", "mean"),
        ({"device": "cuda:63"}, "device_unavailable", "they have cpu"),
        ({"dataset_id": "1"}, "invalid_request", "either a file or a dataset_id"),
    ],
)
def test_invalid_fields_are_rejected_before_training(
    api, assert_nothing_stored, fields, code, expected_text
):
    details = assert_problem(api.send_file("/v1/jobs", encode_npy(SAMPLES), **fields), 422, code)
    assert expected_text in details["detail"]
    assert [details["field"]] == list(fields)


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (FILE_PART, 400),
        (b"not a form", 400),
        (FILE_PART + b"\r\n" + FILE_PART + b"\r\n--B--\r\n", 422),
        (FILE_PART.replace(b'"file"', b'"data"') + b"\r\n--B--\r\n", 422),
        (b'--B\r\nContent-Disposition: form-data; name="key"\r\n\r\n' + b"x" * 2**21, 413),
    ],
    ids=["truncated", "malformed", "two files", "another name", "huge field"],
)
def test_invalid_multipart_body_is_rejected(api, assert_nothing_stored, content, status):
    assert_problem(api.post("/v1/datasets", content=content, headers=FORM), status)


@pytest.mark.parametrize(
    ("query", "length", "status"), [("", 2**40, b"413"), ("?colums=a", 2**20, b"422")]
)
def test_rejection_is_sent_before_upload_body(server, query, length, status):
    head = (
        f"PUT /v1/datasets{query} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(head.encode())
        assert connection.recv(100).split()[1] == status


def test_dropped_connection_leaves_no_file(server, assert_nothing_stored):
    before = server.list_stored_files()
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = b"PUT /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n\r\n"
        connection.sendall(head + b"1,2\n" * 1_000_000)
        assert wait_until(lambda: server.list_stored_files() - before)


@pytest.mark.parametrize("as_form", [False, True])
def test_large_upload_keeps_api_memory_constant_without_torch(api, server, tmp_path, as_form):
    path = tmp_path / "large.npy"
    np.lib.format.open_memmap(path, "w+", np.float32, (100_000, 1000))[:2000, 0] = range(2000)
    process = server.find_child("api")
    sizes = [process.memory_info().rss]
    arguments = ["-F", f"file=@{path}"] if as_form else ["-T", path]
    with ThreadPoolExecutor() as pool:
        upload = pool.submit(run_curl, server, "/v1/datasets?wait=100", *arguments)
        wait_until(lambda: sizes.append(process.memory_info().rss) or upload.done(), 120)
    assert upload.result()["n_samples"] == 100_000
    assert max(sizes) - sizes[0] < path.stat().st_size / 10
    assert api.delete(upload.result()["links"]["self"]).status_code == 204
    assert not [mapped.path for mapped in process.memory_maps() if "torch" in mapped.path]


def test_internal_error_response_omits_path(api, server):
    job = api.cluster(encode_npy(SAMPLES), n_clusters=3)
    next(server.data_dir.glob(f"files/{job['id']}/*/diagnostics.json")).unlink()
    details = assert_problem(api.get(job["links"]["diagnostics"]), 500, "internal_error")
    assert "/" not in details["detail"]
    assert server.find_log_events("Request failed", request_id=details["request_id"])
    api.delete(job["links"]["self"])
