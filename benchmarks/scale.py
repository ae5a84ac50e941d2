"""Large mixed tables and count matrices through `loomsc serve`, with default parameters."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
from cachetools.func import ttl_cache

from benchmarks import inputs
from benchmarks.common import (
    LabeledDataset,
    print_header,
    print_row,
    read_memory_gb,
    time_call,
    track_peaks,
)
from benchmarks.harness.service import ApiClient, Server
from benchmarks.scoring import compute_ari
from loomsc_core.samples import Array

INPUT_SIZES = {
    inputs.make_mixed_table: (1000, 100_000, 1_000_000),
    inputs.make_cell_counts: (25_000, 100_000),
}
RECUT_ROWS = 100_000
_WARM_UP_ROWS = 300


def wait_for_success(api: ApiClient, job: dict[str, Any]) -> dict[str, Any]:
    while job["status"] in ("queued", "running"):
        job = api.wait_for_task(job)
    assert job["status"] == "succeeded", job
    return job


def cluster_file(api: ApiClient, path: Path) -> tuple[dict[str, Any], Array]:
    """Upload a file, and return its job and the downloaded labels."""
    response = api.send_file("/v1/jobs?wait=150", path)
    assert response.is_success, response.text
    job = wait_for_success(api, response.json())
    return job, np.array(api.fetch(job["links"]["labels"])["labels"])


def recut_job(api: ApiClient, job: dict[str, Any], n_clusters: int) -> None:
    response = api.post(f"{job['links']['self']}/recut?wait=150", json={"n_clusters": n_clusters})
    wait_for_success(api, response.raise_for_status().json())


def build_memory_reader(server: Server) -> Callable[[], list[float]]:
    """Return a function that reads the memory of the worker processes, in GB.

    Its values are the largest resident set, the largest anonymous memory, and the sum of anonymous
    memory over all of them. Pages that a fork shares count once per process.
    """
    api_process = server.find_child("api")

    @ttl_cache(ttl=1)  # Listing scans every process of the machine.
    def list_workers() -> list[psutil.Process]:
        return [process for process in server.list_descendants() if process != api_process]

    def read_memory() -> list[float]:
        sizes = []
        for process in list_workers():
            with suppress(psutil.NoSuchProcess):
                sizes.append(read_memory_gb(process))
        resident, anonymous = zip(*sizes, strict=True)
        return [max(resident), max(anonymous), sum(anonymous)]

    return read_memory


def measure_job(
    make_input: Callable[[int], LabeledDataset], n_samples: int, directory: Path
) -> list[object]:
    """Run a warm-up job and the measured job on a new server, and return the table's cells."""
    with Server(directory / "server") as server, server.client() as api:
        cluster_file(api, inputs.save_samples(make_input(_WARM_UP_ROWS)[0], directory))
        samples, classes, n_classes = make_input(n_samples)
        path = inputs.save_samples(samples, directory)
        del samples
        with track_peaks(build_memory_reader(server), interval=0.02) as peaks:
            (job, labels), total_seconds = time_call(cluster_file, api, path)
        start, end = (datetime.fromisoformat(job[key]) for key in ("started_at", "finished_at"))
        job_seconds = (end - start).total_seconds()
        explaining_seconds = api.fetch(job["links"]["diagnostics"])["timings"]["explaining"]
        n_clusters, recut_seconds = labels.max() + 1, np.nan
        if n_samples == RECUT_ROWS:
            levels = [k for k in (2, 3, 4, 5) if k != n_clusters][:3]
            recut_seconds = np.median([time_call(recut_job, api, job, k)[1] for k in levels])
    return [
        *(round(path.stat().st_size / 1e6), total_seconds, job_seconds, *peaks),
        *(n_classes, n_clusters, compute_ari(classes, labels)),
        *(f"{explaining_seconds / job_seconds:.0%}", recut_seconds),
    ]


def benchmark_scale(_: Namespace) -> None:
    """One run each. The job's time excludes the upload and reading; a recut's is a median of 3."""
    print_header(
        *("Input", "Rows", "File MB", "Upload to labels s", "Job s"),
        *("Largest worker RSS GB", "Without mapped files GB", "All workers GB"),
        *("k", "k chosen", "ARI", "Explanations' share of the job", "Recut s"),
    )
    for make_input, sizes in INPUT_SIZES.items():
        for n_samples in sizes:
            with TemporaryDirectory() as directory:
                cells = measure_job(make_input, n_samples, Path(directory))
            print_row(make_input.__name__.removeprefix("make_"), n_samples, *cells)
