"""Slow transfers and configuration errors, against a real S3 server."""

import random
import select
import socket
import socketserver
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from app.errors import OUTAGE_ERRORS, Failure
from app.storage import object_store
from app.storage.object_store import ObjectStorage
from benchmarks.harness.backends import S3

TIMEOUT_SECONDS = 1.5
CONTENT = random.Random(0).randbytes(6 * 2**20)  # Two parts of a multipart upload.


class ThrottlingHandler(socketserver.BaseRequestHandler):
    """Forwards one connection to `server.upstream` at `server.bytes_per_second`."""

    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.upstream) as upstream:
            peers = {self.request: upstream, upstream: self.request}
            while True:
                for source in select.select(list(peers), [], [])[0]:
                    if not (chunk := source.recv(2**16)):
                        return
                    if self.server.bytes_per_second:  # 0 discards the data.
                        time.sleep(len(chunk) / self.server.bytes_per_second)
                        peers[source].sendall(chunk)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def open_storage(s3, tmp_path_factory, monkeypatch):
    def open_storage(url=s3.url, **variables):
        for name, value in {**s3.credentials, **variables}.items():
            monkeypatch.setenv(name, value)
        return ObjectStorage(url, cache=tmp_path_factory.mktemp("cache"), cache_bytes=2**30)

    return open_storage


@pytest.fixture
def proxy(s3, monkeypatch):
    monkeypatch.setattr(object_store, "_READ_TIMEOUT_SECONDS", TIMEOUT_SECONDS)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), ThrottlingHandler) as server:
        server.daemon_threads = True
        server.upstream = ("127.0.0.1", urlsplit(s3.credentials["AWS_ENDPOINT_URL"]).port)
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def put_file(storage, content):
    with storage.scratch_directory() as directory:
        (directory / "file").write_bytes(content)
        storage.put("task/result", [directory / "file"])


def test_transfers_longer_than_the_timeout_complete(open_storage, proxy):
    proxy.bytes_per_second = len(CONTENT) / (2 * TIMEOUT_SECONDS)
    start_time = time.monotonic()
    put_file(open_storage(AWS_ENDPOINT_URL=proxy.url), CONTENT)
    upload_end_time = time.monotonic()
    path = open_storage(AWS_ENDPOINT_URL=proxy.url).get_file("task/result", "file")
    assert path.read_bytes() == CONTENT
    assert min(upload_end_time - start_time, time.monotonic() - upload_end_time) > TIMEOUT_SECONDS


def test_unresponsive_server_times_out_as_unavailable(open_storage, proxy):
    proxy.bytes_per_second = 0
    with pytest.raises(OUTAGE_ERRORS) as raised:
        open_storage(AWS_ENDPOINT_URL=proxy.url, AWS_READ_TIMEOUT="100ms").get_file(
            "task/a", "file"
        )
    assert Failure.from_error(raised.value).code == "unavailable"


READ_OPERATIONS = {
    "download": lambda storage: storage.get_file("task/result", "file"),
    "range": lambda storage: storage.read_range("task/result", "file", start=0, length=1),
    "list": lambda storage: storage.get_directory("task/result"),
    "delete": lambda storage: storage.delete("task"),
}
OPERATIONS = READ_OPERATIONS | {
    "upload": lambda storage: put_file(storage, b"x"),
    "multipart": lambda storage: put_file(storage, CONTENT),
    "check": ObjectStorage.check,
}


def assert_misconfigured(operation, storage, expected_message):
    with pytest.raises(OUTAGE_ERRORS) as raised:
        OPERATIONS[operation](storage)
    failure = Failure.from_error(raised.value)
    assert (failure.code, failure.status) == ("storage_misconfigured", 500), raised.value
    assert expected_message in failure.message


@pytest.mark.parametrize("operation", OPERATIONS)
def test_wrong_credentials_are_reported_as_denied_access(open_storage, operation):
    assert_misconfigured(operation, open_storage(AWS_SECRET_ACCESS_KEY="wrong"), "denied access")


@pytest.mark.parametrize("operation", READ_OPERATIONS)  # SeaweedFS creates a bucket on a write.
def test_missing_bucket_is_not_reported_as_a_missing_file(open_storage, operation):
    assert_misconfigured(operation, open_storage("s3://absent/loomsc"), "does not exist")


def test_http_endpoint_without_allow_http_names_the_variable(open_storage):
    assert_misconfigured("check", open_storage(AWS_ALLOW_HTTP="false"), "AWS_ALLOW_HTTP")


def test_missing_file_raises_file_not_found(open_storage):
    with pytest.raises(FileNotFoundError):
        open_storage().get_file("task/result", "absent")
