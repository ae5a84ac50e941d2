"""The tus protocol, on APIs without workers. tests/e2e/test_sources.py breaks real connections."""

import time

import pytest
from sqlalchemy import select

from app.db.models import Sweep
from app.errors import ServiceError
from app.uploads import service
from benchmarks.harness.service import assert_problem, build_patch_headers


def create_upload(client, length, **headers):
    return client.post("/v1/uploads", headers={"Upload-Length": str(length), **headers})


def list_stored_parts(context):
    return list(context.settings.data_dir.glob("files/*/part/file"))


@pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
def test_upload_is_created_resumed_read_and_terminated(context, open_client):
    client = open_client(context)
    assert "termination" in client.options("/v1/uploads").headers["tus-extension"]
    metadata = "filename Li4vYS5jc3Y=,is_confidential"
    created = create_upload(client, 8, **{"Upload-Metadata": metadata, "Tus-Resumable": "1.0.0"})
    link, source = created.headers["location"], {"upload_id": created.json()["id"]}
    appended = client.patch(link, content=b"1,2\n3", headers=build_patch_headers(0))
    assert (appended.status_code, appended.headers["upload-offset"]) == (204, "5")
    assert_problem(client.post("/v1/datasets", json=source), 409, "upload_incomplete")
    expected = {"upload-offset": "5", "upload-length": "8", "upload-metadata": metadata}
    expected |= {"cache-control": "no-store", "tus-resumable": "1.0.0"}
    assert expected.items() <= dict(client.head(link).headers).items()

    override = build_patch_headers(5) | {"X-HTTP-Method-Override": "PATCH"}
    assert client.post(link, content=b",4\n", headers=override).status_code == 204
    assert context.database.fetch_all(select(Sweep)) == []
    assert b"".join(service.read_parts(context, source["upload_id"])) == b"1,2\n3,4\n"
    dataset = client.post("/v1/datasets?wait=0", json=source).json()
    assert dataset["filename"] == "a.csv"
    assert_problem(client.delete(link), 409, "upload_in_use")
    client.delete(dataset["links"]["self"])
    assert client.delete(link).status_code == 204
    assert (client.head(link).status_code, list_stored_parts(context)) == (404, [])


def test_invalid_requests_leave_the_upload_unchanged(context, open_client):
    client = open_client(context)
    link = create_upload(client, 4).headers["location"]
    for content, headers, status, code in [
        (b"ab", build_patch_headers(1), 409, "offset_mismatch"),
        (b"ab", {"Upload-Offset": "0"}, 415, "unsupported_media_type"),
        (b"ab", build_patch_headers("x"), 422, "invalid_request"),
        (b"ab", build_patch_headers(0) | {"Tus-Resumable": "0.2.2"}, 412, "unsupported_version"),
        (b"abcde", build_patch_headers(0), 413, "request_too_large"),
        (iter([b"abcde"]), build_patch_headers(0), 413, "request_too_large"),
    ]:
        response = client.patch(link, content=content, headers=headers)
        assert_problem(response, status, code)
        assert response.headers["tus-resumable"] == "1.0.0"
    assert_problem(create_upload(client, 1, **{"Upload-Metadata": "a é".encode()}), 422)
    assert [upload["offset"] for upload in client.get("/v1/uploads").json()["items"]] == [0]
    with pytest.raises(ServiceError, match="There is no upload"):
        service.get_upload(context, owner="other", upload_id=link.rpartition("/")[2])


def test_declared_length_counts_towards_limits(open_context, open_client):
    client = open_client(open_context(max_upload_bytes=80, max_owner_bytes=100, max_owner_queue=2))
    assert_problem(create_upload(client, 81), 413, "request_too_large")
    assert create_upload(client, 80).status_code == 201
    assert_problem(create_upload(client, 21), 413, "storage_quota")
    assert_problem(client.post("/v1/datasets", content=b"1,2\n" * 6), 413, "storage_quota")
    assert create_upload(client, 0).status_code == 201
    assert_problem(create_upload(client, 0), 429, "queue_full")


@pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
def test_concurrent_append_at_one_offset_stores_one_part(context, open_client):
    client = open_client(context)
    upload_id = create_upload(client, 4).json()["id"]
    stale_upload = service.get_upload(context, owner="default", upload_id=upload_id)
    client.patch(f"/v1/uploads/{upload_id}", content=b"ab", headers=build_patch_headers(0))
    with context.storage.scratch_directory() as directory:
        (directory / "file").write_bytes(b"xyz")
        with pytest.raises(ServiceError, match="has 2 bytes, not 0"):
            service.append_part(context, stale_upload, directory / "file")
    assert [path.read_bytes() for path in list_stored_parts(context)] == [b"ab"]


def test_abandoned_upload_expires_with_its_parts(open_context, open_client):
    context = open_context(upload_expiry_seconds=0.01)
    client = open_client(open_context())
    link = create_upload(client, 4).headers["location"]
    upload = service.get_upload(context, owner="default", upload_id=link.rpartition("/")[2])
    with context.storage.scratch_directory() as directory:
        (directory / "file").write_bytes(b"ab")
        service.append_part(context, upload, directory / "file")
    time.sleep(0.03)
    service.delete_expired_uploads(context)
    assert (client.head(link).status_code, list_stored_parts(context)) == (404, [])
