"""The service's overhead, with each figure measured beside its baseline in the same run."""

import asyncio
import json
import sys
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np
import psutil
from fastapi import FastAPI, Request
from sqlalchemy import insert, select

from app.db.engine import Database
from app.db.models import Task, generate_id
from app.settings import Settings
from benchmarks.common import measure_median_seconds, print_header, print_row
from benchmarks.harness.processes import Program, find_free_port, is_listening, wait_until
from benchmarks.harness.samples import encode_npy
from benchmarks.harness.service import ENDLESS_PARAMS, ROOT, ApiClient, Server
from benchmarks.harness.setups import start_single
from loomsc_core.synthetic import union_of_subspaces

LOAD_SECONDS, CONNECTIONS = 3, 8
STORED_JOBS, POLLED_JOBS = 10_000, 100
UPLOAD_BYTES = 2 * 10**9

bare = FastAPI()


@bare.get("/v1/jobs/{job_id}")
async def get_bare_status(job_id: str) -> dict[str, str]:
    return {"id": job_id, "status": "succeeded"}


@bare.post("/v1/datasets")
async def receive_bare_upload(request: Request) -> None:
    with TemporaryFile() as file:
        async for chunk in request.stream():
            file.write(chunk)


@contextmanager
def start_bare_server(directory: Path) -> Iterator[tuple[int, psutil.Process]]:
    """Serve the baseline routes with uvicorn, and yield the port and the process."""
    port, root = find_free_port(), ROOT
    options = ["--app-dir", root, "--host", "127.0.0.1", "--port", port, "--no-access-log"]
    command = [sys.executable, "-m", "uvicorn", "benchmarks.service:bare", *options]
    with Program(command, directory=directory / "bare") as server:
        wait_until(lambda: is_listening(port))
        yield port, psutil.Process(server.process.pid)


@contextmanager
def start_server() -> Iterator[tuple[Server, ApiClient, Path]]:
    """Run `loomsc serve`, and yield it with a client and a scratch directory."""
    with (
        TemporaryDirectory() as directory,
        Server(Path(directory, "serve")) as server,
        server.client() as api,
    ):
        yield server, api, Path(directory)


def benchmark_small_job(_: Namespace) -> None:
    # The baseline server imports this module, and must not load torch.
    from loomsc_core import LoomSC

    samples = union_of_subspaces(1000, noise=0.3)[0]
    upload = encode_npy(samples)

    def compare(broker: str, api: ApiClient) -> None:
        service_value, fit = measure_median_seconds(
            lambda: api.fetch(api.cluster(upload, n_clusters=10)["links"]["labels"]),
            lambda: LoomSC(n_clusters=10).fit(samples),
            repeats=15,
        )
        print_row(broker, service_value, fit, service_value - fit)

    print_header("Queue", "Upload to labels s", "Fit in process s", "Added s")
    with start_server() as (_, api, _):
        compare("SQLite", api)
    with (
        TemporaryDirectory() as name,
        start_single(Path(name), on_redis=True) as setup,
        setup.client() as api,
    ):
        compare("Redis", api)


async def measure_latencies(port: int, paths: Sequence[str], connections: int) -> list[float]:
    """Time back-to-back GETs on raw sockets: httpx is slower than the servers measured."""
    elapsed: list[float] = []
    requests = cycle([f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode() for path in paths])
    deadline = time.perf_counter() + LOAD_SECONDS

    async def poll() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (start_time := time.perf_counter()) < deadline:
            writer.write(next(requests))
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            elapsed.append(time.perf_counter() - start_time)
        writer.close()

    async with asyncio.timeout(10 * LOAD_SECONDS):
        await asyncio.gather(*(poll() for _ in range(connections)))
    return elapsed


def store_copies(server: Server, job_id: str) -> list[str]:
    """Insert copies of a finished job's row, because running that many would take minutes."""
    ids = [generate_id() for _ in range(STORED_JOBS)]
    engine = Database(Settings(data_dir=server.data_dir, database_url=None)).engine
    with engine.begin() as connection:
        row = connection.execute(select(Task.__table__).where(Task.id == job_id)).one()
        connection.execute(insert(Task.__table__), [row._asdict() | {"id": id} for id in ids])
    engine.dispose()
    return ids


def benchmark_polling(_: Namespace) -> None:
    def measure_rate(port: int) -> float:
        return len(asyncio.run(measure_latencies(port, paths, CONNECTIONS))) / LOAD_SECONDS

    def measure_p99(port: int, path: str) -> float:
        return 1000 * float(np.quantile(asyncio.run(measure_latencies(port, [path], 1)), 0.99))

    with start_server() as (server, api, directory), start_bare_server(directory) as (bare_port, _):
        job = api.cluster(encode_npy(union_of_subspaces(1000)[0]), n_clusters=10)
        ids = store_copies(server, job["id"])[:: STORED_JOBS // POLLED_JOBS]
        paths = [f"/v1/jobs/{job_id}" for job_id in ids]
        service_value, baseline = measure_rate(server.port), measure_rate(bare_port)
        training = api.submit({"id": job["dataset_id"]}, **ENDLESS_PARAMS)
        api.wait_for_training(training)
        service_p99, baseline_p99 = (
            measure_p99(p, training["links"]["self"]) for p in (server.port, bare_port)
        )
        api.delete(training["links"]["self"])
    print_header(
        "Server", "Requests a second", "Share of the bare rate", "p99 while a job trains, ms"
    )
    print_row("LoomSC", round(service_value), service_value / baseline, service_p99)
    print_row("A bare FastAPI route", round(baseline), "", baseline_p99)


def benchmark_labels(_: Namespace) -> None:
    samples = union_of_subspaces(500_000, 3, n_features=32, dimensions=(2, 4), noise=0.1)[0]
    with start_server() as (_, api, _):
        link = api.cluster(encode_npy(samples), n_clusters=3)["links"]["labels"]
        lists = api.fetch(link)
        service_value, baseline = measure_median_seconds(
            lambda: api.get(link), lambda: json.dumps(lists), repeats=5
        )
    print_header("The whole download ms", "`json.dumps` ms", "Ratio")
    print_row(round(1000 * service_value), round(1000 * baseline), service_value / baseline)


def benchmark_upload(_: Namespace) -> None:
    def send(port: int, process: psutil.Process) -> tuple[float, int, int]:
        sizes, start_time = [process.memory_info().rss], time.perf_counter()
        with ApiClient(f"http://127.0.0.1:{port}") as api, path.open("rb") as file:
            with ThreadPoolExecutor() as pool:
                future = pool.submit(api.post, "/v1/datasets?wait=0", content=file)
                wait_until(lambda: sizes.append(process.memory_info().rss) or future.done(), 150)
            elapsed = time.perf_counter() - start_time
            if dataset := future.result().raise_for_status().json():
                api.delete(dataset["links"]["self"])
        return elapsed, sizes[0] // 10**6, (max(sizes) - sizes[0]) // 10**6

    print_header("Server", "Seconds", "MB before", "Extra MB at the peak")
    with start_server() as (server, _, directory), start_bare_server(directory) as baseline:
        path = directory / "large.npy"
        np.lib.format.open_memmap(path, "w+", np.float32, (UPLOAD_BYTES // 4000, 1000))
        print_row("A bare FastAPI route", *send(*baseline))
        print_row("LoomSC", *send(server.port, server.find_child("api")))
