"""API keys, owner isolation, browser origins and quotas."""

import pytest

from app import EXAMPLE
from benchmarks.harness.samples import encode_npy, make_plane_samples
from benchmarks.harness.service import Server, assert_problem

KEYS = "default:key-old,lab:key-one,lab:key-two,lab:key-view:read,other:key-other"
ORIGIN = "https://board.example"


@pytest.fixture(scope="module")
def keyed_server(server, tmp_path_factory):
    """A second API, with keys, on the data and the workers of `server`."""
    settings = {"data_dir": server.data_dir, "cors_origins": ORIGIN, "log_level": "debug"}
    with Server(
        tmp_path_factory.mktemp("keyed"), command="api", api_keys=KEYS, **settings
    ) as keyed_server:
        yield keyed_server


@pytest.fixture(scope="module")
def job(keyed_server):
    with keyed_server.client("key-one") as lab:
        return lab.cluster(EXAMPLE, n_clusters=3)


@pytest.fixture(scope="module")
def limited_server(tmp_path_factory):
    """An API without workers, so that accepted tasks stay queued."""
    limits = {"max_upload_bytes": 3_000_000, "max_owner_bytes": 4_000_000, "max_owner_queue": 2}
    data_directory = tmp_path_factory.mktemp("limited")
    with Server(
        data_directory, command="api", api_keys=KEYS, max_json_bytes=100, **limits
    ) as limited_server:
        yield limited_server


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:1", "127.0.0.1:8000", "[::1]:80", "[::1]"]
)
def test_keyless_server_accepts_loopback_host(api, host):
    assert api.get("/v1/jobs", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(
    "host", ["pages.example", "localhost.pages.example:8000", "127.0.0.1.example"]
)
def test_keyless_server_rejects_non_loopback_host(api, host):
    assert_problem(api.get("/v1/jobs", headers={"Host": host}), 400, "host_not_allowed")


def test_keyless_server_accepts_only_same_origin(api, server):
    for origin in ("https://pages.example", "null", "http://127.0.0.1:1"):
        response = api.post("/v1/datasets", content=b"1,2\n3,4", headers={"Origin": origin})
        assert_problem(response, 403, "origin_not_allowed")
    response = api.post("/v1/login", headers={"Origin": server.url})
    assert response.json() == {"owner": "default", "read_only": False, "keys_required": False}


@pytest.mark.parametrize("key", [None, "key-on", "lab:key-one"])
def test_v1_request_without_valid_key_gets_401(keyed_server, job, key):
    with keyed_server.client(key) as client:
        for path in ("/v1/jobs", "/v1/nothing", *job["links"].values()):
            response = client.get(path)
            assert_problem(response, 401, "unauthorized")
            assert response.headers["WWW-Authenticate"] == "Bearer"
        assert_problem(client.send_file("/v1/jobs", EXAMPLE), 401)
        assert client.get("/healthz").status_code == 200


def test_keys_of_one_owner_share_data_and_read_only_key_cannot_write(keyed_server, job):
    with keyed_server.client("key-two") as rotated, keyed_server.client("key-view") as viewer:
        assert rotated.refresh(job) == viewer.refresh(job) == job
        assert_problem(viewer.delete(job["links"]["self"]), 403, "read_only_key")
        assert_problem(viewer.send_file("/v1/jobs", EXAMPLE), 403, "read_only_key")


def test_other_owner_gets_404(keyed_server, job):
    links = job["links"]
    with keyed_server.client("key-other") as other:
        assert other.fetch("/v1/jobs")["items"] == other.fetch("/v1/datasets")["items"] == []
        for name, link in links.items():
            assert_problem(
                other.request("POST" if name in ("cancel", "predict") else "GET", link), 404
            )
        assert_problem(other.delete(links["self"]), 404)
        assert_problem(other.delete(links["dataset"]), 404)
        foreign_dataset = {"dataset_id": job["dataset_id"]}
        assert_problem(other.post("/v1/jobs", json=foreign_dataset), 404)
        own_job = other.cluster(EXAMPLE, n_clusters=3)
        assert_problem(other.post(own_job["links"]["predict"], json=foreign_dataset), 404)


def test_dataset_uploaded_without_keys_belongs_to_default_owner(api, keyed_server):
    dataset = api.upload(encode_npy(make_plane_samples()[0]))
    with keyed_server.client("key-old") as default:
        assert default.refresh(dataset) == dataset


def test_login_cookie_authorizes_only_reads_until_logout(keyed_server, job):
    heatmap_path = job["links"]["affinity"] + ".png"
    with keyed_server.client() as browser:
        login = browser.post("/v1/login", headers={"Authorization": "Bearer key-one"})
        cookie = login.headers["Set-Cookie"]
        assert "HttpOnly" in cookie and "SameSite=strict" in cookie and "key-one" not in cookie
        assert browser.get(heatmap_path).headers["Content-Type"] == "image/png"
        assert "succeeded" in browser.get(job["links"]["events"]).text
        assert_problem(browser.delete(job["links"]["self"]), 401)
        assert_problem(browser.post("/v1/login"), 401)
        browser.delete("/v1/login")
        assert_problem(browser.get(heatmap_path), 401)


def test_cors_allows_only_configured_origins(keyed_server):
    preflight_headers = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    with keyed_server.client() as browser:
        for origin, allowed in [(ORIGIN, ORIGIN), ("https://pages.example", None)]:
            preflight = browser.options("/v1/jobs", headers=preflight_headers | {"Origin": origin})
            unauthorized = browser.get("/v1/jobs", headers={"Origin": origin})
            for response in (preflight, unauthorized):
                assert response.headers.get("Access-Control-Allow-Origin") == allowed
        assert_problem(preflight, 403, "origin_not_allowed")


def test_logs_after_rejected_request_contain_no_key(keyed_server, server, job):
    with keyed_server.client("key-wrong") as client:
        client.get("/v1/jobs?key=key-one")
    assert keyed_server.find_log_events("Request completed", status=401)
    assert "key-" not in keyed_server.read_log() + server.read_log()


def test_readyz_without_workers_lists_unavailable_components(limited_server):
    with limited_server.client() as api:
        details = assert_problem(api.get("/readyz"), 503, "unavailable")
    assert details["detail"] == "Down: train_workers, light_workers."


def test_request_over_size_limit_gets_413(limited_server):
    with limited_server.client("key-old") as api:
        for content in (bytes(3_000_001), (bytes(1_000_000) for _ in range(4))):
            details = assert_problem(
                api.post("/v1/datasets", content=content), 413, "request_too_large"
            )
            assert "LOOMSC_MAX_UPLOAD_BYTES" in details["detail"]
        assert_problem(
            api.post("/v1/jobs", json={"dataset_id": "x" * 100}), 413, "request_too_large"
        )
    assert not limited_server.list_stored_files()


def test_storage_and_queue_limits_apply_per_owner(limited_server):
    def upload_bytes(api, size):
        return api.post("/v1/datasets?wait=0", content=bytes(size))

    with limited_server.client("key-one") as lab, limited_server.client("key-other") as other:
        dataset = upload_bytes(lab, 2_500_000).json()
        assert_problem(upload_bytes(lab, 2_500_000), 413, "storage_quota")
        assert upload_bytes(other, 2_500_000).status_code == 202

        jobs = [lab.submit(dataset) for _ in range(2)]
        response = lab.post("/v1/jobs", json={"dataset_id": dataset["id"]})
        assert_problem(response, 429, "queue_full")
        assert int(response.headers["Retry-After"]) > 0

        for task in [*jobs, dataset]:
            lab.delete(task["links"]["self"])
        assert upload_bytes(lab, 2_500_000).status_code == 202


def test_full_disk_rejects_uploads_and_serves_results(api, server, tmp_path):
    job = api.cluster(EXAMPLE, n_clusters=3)
    full = Server(tmp_path, command="api", data_dir=server.data_dir, min_free_bytes=2**60)
    with full, full.client() as client:
        assert_problem(client.send_file("/v1/jobs", EXAMPLE), 507, "disk_full")
        assert assert_problem(client.get("/readyz"), 503)["detail"] == "Down: disk."
        assert len(client.fetch(job["links"]["labels"])["labels"]) == 180
        assert client.delete(job["links"]["self"]).status_code == 204
