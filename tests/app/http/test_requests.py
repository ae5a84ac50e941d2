"""Query validation, idempotent uploads, preflight requests and JSON bodies."""

import io
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import orjson
import pytest

from app import EXAMPLE
from benchmarks.harness.samples import encode_npy, make_plane_samples
from benchmarks.harness.service import Server, assert_problem

SAMPLES, TRUTH = make_plane_samples()
JSON_HEADERS = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def job(api):
    return api.cluster(encode_npy(SAMPLES), n_clusters=3)


def test_every_route_rejects_unknown_query_parameter(api, job):
    for template, operations in api.fetch("/openapi.json")["paths"].items():
        path = re.sub(r"{\w+}", "0", template.replace("{job_id}", job["id"]))
        for method in operations:
            details = assert_problem(api.request(method, f"{path}?zzz=1"), 422)
            assert details["code"] in ("unknown_parameter", "unknown_option")
            assert details["field"] == "zzz"


@pytest.mark.parametrize(
    ("method", "path", "expected"),
    [
        ("GET", "/v1/jobs?stauts=failed", "status"),
        ("GET", "/v1/jobs/{id}/labels?fromat=csv", "format"),
        ("POST", "/v1/jobs?wiat=1", "wait"),
        ("PUT", "/v1/datasets?file_name=a.csv", "filename"),
        ("POST", "/v1/jobs/{id}/predict?fromat=csv", "format"),
    ],
)
def test_mistyped_query_parameter_gets_suggestion(api, job, method, path, expected):
    details = assert_problem(api.request(method, path.format(id=job["id"])), 422)
    assert f"Did you mean {expected!r}?" in details["detail"]


@pytest.mark.parametrize("path", ["/", "/docs", "/dashboard/main.js"])
def test_web_pages_accept_any_query(api, path):
    assert api.get(f"{path}?utm_source=mail").status_code == 200


def test_concurrent_uploads_with_one_key_create_one_dataset(api, server):
    headers = {"Idempotency-Key": "concurrent-upload"}

    def upload(content, query=""):
        return api.post(f"/v1/datasets?wait=60{query}", content=content, headers=headers)

    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(upload, [encode_npy(SAMPLES)] * 6))
    [(status, dataset_id)] = {(r.status_code, r.json()["id"]) for r in responses}
    assert status == 201
    assert_problem(upload(encode_npy(SAMPLES[1:])), 422, "idempotency_conflict")
    assert_problem(upload(encode_npy(SAMPLES), "&missing=mean"), 422, "idempotency_conflict")
    job = api.post("/v1/jobs?wait=60", json={"dataset_id": dataset_id}, headers=headers)
    assert job.json()["status"] == "succeeded"
    api.delete(f"/v1/datasets/{dataset_id}")
    assert upload(encode_npy(SAMPLES)).json()["id"] != dataset_id


def test_replayed_upload_bypasses_full_quota_and_preflight_stores_nothing(tmp_path):
    settings = {"command": "api", "max_owner_bytes": 3_000_000}
    with Server(tmp_path, **settings) as server, server.client() as api:
        preflight = {"X-Upload-Length": "2000000"}
        assert api.post("/v1/datasets", headers=preflight).status_code == 204
        assert_problem(
            api.post("/v1/datasets", headers=preflight, content=b"1"), 422, "invalid_request"
        )
        assert_problem(
            api.post("/v1/jobs", headers={"X-Upload-Length": "-1"}), 422, "invalid_request"
        )
        assert not server.list_stored_files()
        request = {"content": bytes(2_000_000), "headers": {"Idempotency-Key": "quota"}}
        first, second = (api.post("/v1/datasets?wait=0", **request) for _ in range(2))
        assert (second.status_code, second.json()["id"]) == (202, first.json()["id"])
        assert_problem(api.post("/v1/datasets", headers=preflight), 413, "storage_quota")


def test_large_json_is_parsed_in_child_process(api, server, job):
    samples = np.tile(SAMPLES, (1000, 1))
    content = orjson.dumps({"samples": samples}, option=orjson.OPT_SERIALIZE_NUMPY)
    process = server.find_child("api")
    before = process.cpu_times()
    response = api.post(
        f"{job['links']['predict']}?wait=100&format=npy", content=content, headers=JSON_HEADERS
    )
    after = process.cpu_times()
    assert np.array_equal(np.load(io.BytesIO(response.content)), np.tile(TRUTH, 1000))
    assert after.children_user > before.children_user


@pytest.mark.parametrize(
    ("content", "status", "code"),
    [
        (b'{"samples": [[1, 2]' + b", [1, 2]" * 200_000, 400, "bad_request"),
        (b'{"samples": [[1]' + b", [1, 2]" * 200_000 + b"]}", 422, "invalid_request"),
        (b'{"columns": ["a"' + b', "abcd"' * 200_000 + b"]}", 413, "request_too_large"),
        (b'{"key": ' + b"[" * 500 + b"]" * 500 + b"}", 400, "bad_request"),
    ],
    ids=["truncated", "ragged", "large field", "deep"],
)
def test_invalid_large_json_is_rejected_with_its_cause(api, job, content, status, code):
    assert_problem(
        api.post(job["links"]["predict"], content=content, headers=JSON_HEADERS), status, code
    )


def test_null_samples_are_imputed_unless_missing_is_error(api, job):
    with_null = [[None, *row[1:]] for row in SAMPLES[::9].tolist()]
    with_mean = [[float(SAMPLES[:, 0].mean()), *row[1:]] for row in with_null]
    link = job["links"]["predict"]
    response = api.post(link, json={"samples": with_null, "missing": "error"})
    assert "missing=auto" in assert_problem(response, 422, "missing_value")["detail"]
    response = api.post(link, json={"samples": with_null, "missing": "mean"})
    assert response.status_code == 200, response.text
    actual = response.json()
    expected = api.post(link, json={"samples": with_mean}).json()
    assert actual["labels"] == expected["labels"]
    assert actual["confidence"] == pytest.approx(expected["confidence"], abs=1e-3)


def test_label_pages_concatenate_to_full_download(api):
    link = api.cluster(EXAMPLE, n_clusters=3)["links"]["labels"]
    pages = [api.fetch(link, offset=offset, limit=70) for offset in range(0, 280, 70)]
    assert [item for page in pages for item in page["ids"]] == api.fetch(link)["ids"]
