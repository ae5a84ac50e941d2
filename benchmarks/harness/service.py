"""Real `loomsc` processes, and a client for them.

with Server(directory, broker_url=redis.url) as server, server.client() as api:
    job = api.cluster(EXAMPLE, n_clusters=3)
"""

import json
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.harness.processes import Program, find_free_port, has_exited, wait_until

ROOT = Path(__file__).parents[2]
LOOMSC = Path(sys.executable).with_name("loomsc")
# Settings that make recovery take seconds.
FAST_RECOVERY_SETTINGS = {
    "lease_seconds": 4,
    "reconcile_seconds": 0.5,
    "sweep_seconds": 1,
    "light_concurrency": 1,
}
# Parameters of a job that trains until something stops it.
ENDLESS_PARAMS = {"n_clusters": 3, "preset": "paper", "pretrain_epochs": 1_000_000}


def build_environment(**settings: object) -> dict[str, str]:
    """Return os.environ without LOOMSC_* and AWS_* variables, plus the given `settings`."""
    inherited = {
        n: value for n, value in os.environ.items() if not n.startswith(("LOOMSC_", "AWS_"))
    }
    return inherited | {f"LOOMSC_{name.upper()}": str(value) for name, value in settings.items()}


def build_patch_headers(offset: object) -> dict[str, str]:
    """Return the headers of a PATCH that appends to a resumable upload at `offset`."""
    return {"Upload-Offset": str(offset), "Content-Type": "application/offset+octet-stream"}


@contextmanager
def open_partial_patch(
    port: int, upload: dict[str, Any], content: bytes
) -> Iterator[socket.socket]:
    """Announce the rest of `upload`, send only `content`, and keep the connection open."""
    headers = build_patch_headers(upload["offset"]) | {"Host": "localhost"}
    headers["Content-Length"] = upload["length"] - upload["offset"]
    lines = [
        f"PATCH /v1/uploads/{upload['id']} HTTP/1.1",
        *(f"{n}: {v}" for n, v in headers.items()),
    ]
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode() + content)
        yield connection


class ApiClient(httpx.Client):
    """An HTTP client with common API calls. Methods that return JSON assert success."""

    def __init__(self, url: str, key: str | None = None) -> None:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=180, trust_env=False)

    def send_file(self, path: str, file: Path | bytes, **fields: object) -> httpx.Response:
        data = {name: str(value) for name, value in fields.items()}
        if isinstance(file, bytes):
            return self.post(path, data=data, files={"file": ("upload", file)})
        with file.open("rb") as content:
            return self.post(path, data=data, files={"file": content})

    def fetch(self, path: str, **query: Any) -> Any:
        return _parse_json(self.get(path, params=query))

    def upload(self, file: Path | bytes, **options: object) -> dict[str, Any]:
        return _parse_json(self.send_file("/v1/datasets?wait=150", file, **options))

    def create_upload(self, length: int) -> dict[str, Any]:
        return _parse_json(self.post("/v1/uploads", headers={"Upload-Length": str(length)}))

    def submit(self, dataset: dict[str, Any], **params: object) -> dict[str, Any]:
        return _parse_json(self.post("/v1/jobs", json={"dataset_id": dataset["id"], **params}))

    def cluster(self, file: Path | bytes, **fields: object) -> dict[str, Any]:
        job = _parse_json(self.send_file("/v1/jobs?wait=150", file, **fields))
        assert job["status"] == "succeeded", job
        return job

    def refresh(self, task: dict[str, Any], wait: float = 0) -> dict[str, Any]:
        return self.fetch(task["links"]["self"], wait=wait)

    def wait_for_task(self, task: dict[str, Any]) -> dict[str, Any]:
        return self.refresh(task, wait=150)

    def fetch_metrics(self) -> dict[tuple[str, ...], float]:
        """Return each metric's value, keyed by its name and label values."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    def wait_for_training(self, job: dict[str, Any]) -> None:
        def has_epochs() -> bool:
            assert self.refresh(job)["status"] in ("queued", "running")
            return bool(self.fetch(job["links"]["convergence"])["convergence"])

        wait_until(has_epochs)


class ServiceProcess(Program):
    """Runs `loomsc ARGUMENTS` in `directory`, with `settings` as LOOMSC_* variables."""

    def __init__(self, directory: Path, *arguments: object, **settings: object) -> None:
        self.data_dir = Path(str(settings.setdefault("data_dir", directory / "data")))
        super().__init__(
            [LOOMSC, *arguments], directory=directory, env=build_environment(**settings)
        )

    def is_ready(self) -> bool:
        """Return whether both workers have started, ignoring log lines of exited processes."""
        pids = {process.pid for process in self.list_descendants()}
        ready = {
            event["queue"] for event in self.find_log_events("Worker ready") if event["pid"] in pids
        }
        return ready == {"train", "light"}

    def find_log_events(self, message: str, **fields: object) -> list[dict[str, Any]]:
        """Return the log lines that have `message` and all of `fields`."""
        lines = self.read_log().split("\n")[:-1]
        entries = (json.loads(line) for line in lines if line.startswith('{"'))
        expected = {"message": message, **fields}.items()
        return [entry for entry in entries if expected <= entry.items()]

    def find_child(self, *arguments: str) -> psutil.Process:
        """Wait for the child whose command line has `arguments`, such as "api" or "train"."""

        def find() -> psutil.Process | None:
            for child in psutil.Process(self.process.pid).children():
                with suppress(psutil.NoSuchProcess):
                    if not has_exited(child) and set(arguments) <= set(child.cmdline()):
                        return child
            return None

        return wait_until(find)

    def get_pool_process(self, job: dict[str, Any], attempt: int = 1) -> psutil.Process:
        """Wait until `attempt` of `job` starts, and return its pool process."""
        started = wait_until(
            lambda: self.find_log_events("Started", job_id=job["id"], attempt=attempt)
        )
        return psutil.Process(started[-1]["pid"])

    def block_reads(self, dataset: dict[str, Any]) -> dict[str, Any]:
        """Replace the dataset's samples by a FIFO, so that a task blocks in one system call."""
        [samples] = self.data_dir.glob(f"files/{dataset['id']}/*/samples.npy")
        samples.unlink()
        os.mkfifo(samples)
        return dataset

    def list_stored_files(self) -> set[Path]:
        """Return the files in local storage and the cache, including scratch files."""
        walk = chain(os.walk(self.data_dir / "files"), os.walk(self.data_dir / "cache"))
        paths = (Path(directory, name) for directory, _, names in walk for name in names)
        return {path for path in paths if path.name not in ("lock", "running")}


class Server(ServiceProcess):
    """`loomsc serve`, or `loomsc api` with command="api", on a free port."""

    def __init__(
        self, directory: Path, *, command: str = "serve", port: int = 0, **settings: object
    ) -> None:
        self.port = port or find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._probe = "/readyz" if command == "serve" else "/healthz"
        super().__init__(directory, command, "--port", self.port, **settings)

    def client(self, key: str | None = None) -> ApiClient:
        return ApiClient(self.url, key)

    def is_ready(self) -> bool:
        with suppress(httpx.TransportError), self.client() as api:
            return api.get(self._probe).is_success
        return False


def _parse_json(response: httpx.Response) -> Any:
    assert response.is_success, f"{response.status_code}: {response.text}"
    return response.json()


def assert_problem(
    response: httpx.Response, status: int, code: str | None = None
) -> dict[str, Any]:
    """Assert that `response` is problem details with `status` and `code`, and return them."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    details = response.json()
    assert details["status"] == status
    assert code in (None, details["code"]), details
    return details
