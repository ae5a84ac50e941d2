"""Check that memory, open files and temporary files stay constant over many jobs.

python -m benchmarks.soak [--jobs 1000] [--setup single] [--setup deployed]
"""

import argparse
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from app import EXAMPLE
from benchmarks.harness import setups
from benchmarks.harness.processes import wait_until
from benchmarks.harness.samples import encode_npy, make_plane_samples
from benchmarks.harness.service import (
    ENDLESS_PARAMS,
    ApiClient,
    assert_problem,
    build_patch_headers,
)
from benchmarks.harness.webhooks import WEBHOOK_SETTINGS, Receiver

MEASUREMENT_COUNT = 5  # The first follows the warm-up, which fills caches and pools.
MAX_MEMORY_RATIO, MAX_OPEN_FILES_RATIO = 1.02, 1.1  # Pools occasionally open another connection.
SETTINGS = {"sweep_seconds": 1, "lease_seconds": 10, "import_prefixes": EXAMPLE, **WEBHOOK_SETTINGS}


class Usage(NamedTuple):
    megabytes: int
    open_files: int
    threads: int
    files_on_disk: int


def run_source_lifecycles(api: ApiClient) -> None:
    """Read a resumable upload and an import, and delete them."""
    content = EXAMPLE.read_bytes()
    link = f"/v1/uploads/{(upload_id := api.create_upload(len(content))['id'])}"
    api.patch(link, content=content, headers=build_patch_headers(0)).raise_for_status()
    for source in ({"upload_id": upload_id}, {"url": EXAMPLE.as_uri()}):
        links = api.post("/v1/datasets?wait=150", json=source).raise_for_status().json()["links"]
        api.fetch(links["preview"])
        api.delete(links["self"]).raise_for_status()
    api.delete(link).raise_for_status()


def run_job_lifecycle(api: ApiClient, receiver: Receiver, job_index: int) -> None:
    """Run one job from upload to deletion, periodically with training, failures and cancels."""
    upload = (
        EXAMPLE
        if job_index % 2
        else encode_npy(make_plane_samples(30 + job_index % 17, seed=job_index)[0])
    )
    training = {"pretrain_epochs": 3, "joint_epochs": 3} if job_index % 25 == 0 else {}
    webhook = {"webhook_url": receiver.url} if job_index % 5 == 0 else {}
    links = api.cluster(upload, n_clusters=3, seed=job_index, **training, **webhook)["links"]
    for link in (links["labels"], links["diagnostics"], links["events"], links["model"]):
        api.get(link).raise_for_status()
    if job_index % 5 == 0:
        run_source_lifecycles(api)
        wait_until(lambda: api.fetch(links["self"])["webhook"]["status"] == "delivered")
        api.send_file(links["predict"], upload).raise_for_status()
        assert_problem(api.send_file("/v1/jobs", b"1,2,3\n4,5\n6,7,8\n9,1,2\n"), 422)
    if job_index % 50 == 0:
        endless = api.submit(api.fetch(links["dataset"]), **ENDLESS_PARAMS)
        api.wait_for_training(endless)
        api.post(endless["links"]["cancel"]).raise_for_status()
        api.delete(endless["links"]["self"]).raise_for_status()
    for link in (links["self"], links["dataset"]):
        api.delete(link).raise_for_status()


def list_processes(setup: setups.Setup) -> set[psutil.Process]:
    parents = {psutil.Process(process.process.pid) for process in setup.processes}
    return parents | {child for parent in setup.processes for child in parent.list_descendants()}


def measure_usage(setup: setups.Setup, temporary_directory: Path) -> Usage:
    with suppress(TimeoutError):  # Files that the sweep misses are counted.
        wait_until(lambda: not setup.list_stored_files(), timeout=20)
    time.sleep(0.5)
    descendants = list_processes(setup)
    return Usage(
        sum(process.memory_info().rss for process in descendants) // 10**6,
        sum(process.num_fds() for process in descendants),
        sum(process.num_threads() for process in descendants),
        len(setup.list_stored_files()) + len(list(temporary_directory.rglob("*"))),
    )


def run_soak(name: str, directory: Path, n_jobs: int) -> bool:
    os.environ["TMPDIR"] = str(temporary_directory := directory / "tmp")
    temporary_directory.mkdir()
    measurements, interval = [], n_jobs // MEASUREMENT_COUNT
    with (
        setups.SETUPS[name](directory, **SETTINGS) as setup,
        setup.client() as api,
        Receiver() as receiver,
    ):
        initial_processes = list_processes(setup)
        print(f"{name:8}", *(f"{title:>14}" for title in Usage._fields))
        for job_index in range(1, n_jobs + 1):
            run_job_lifecycle(api, receiver, job_index)
            if (n_jobs - job_index) % interval == 0:
                measurements.append(measure_usage(setup, temporary_directory))
                print(f"{job_index:8}", *(f"{value:14}" for value in measurements[-1]), flush=True)
        replaced = len(
            initial_processes - list_processes(setup)
        )  # A new process would hide a leak.
    first, last = measurements[0], measurements[-1]
    is_flat = (
        last.megabytes <= MAX_MEMORY_RATIO * first.megabytes
        and last.open_files <= MAX_OPEN_FILES_RATIO * first.open_files
        and last.files_on_disk <= first.files_on_disk
    )
    print(f"{'Flat' if is_flat else 'Growing'}; {replaced} processes were replaced.\n")
    return is_flat and not replaced


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--setup", choices=setups.SETUPS, action="append")
    arguments = parser.parse_args()
    results = []
    for name in arguments.setup or setups.SETUPS:
        with TemporaryDirectory() as directory:
            results.append(run_soak(name, Path(directory), arguments.jobs))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
