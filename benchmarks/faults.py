"""Run jobs through both setups while killing, flushing and suspending their components.

python -m benchmarks.faults [--jobs 200] [--seed 0] [--setup single] [--setup deployed]

`single` is `loomsc serve`. `deployed` is two APIs and two workers on Redis, PostgreSQL and S3.
"""

import argparse
import io
import os
import random
import socket
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import count, product
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import psutil
import redis
from sklearn.metrics import adjusted_rand_score
from sqlalchemy import ColumnElement, select

from app.db.engine import Database
from app.db.models import ACTIVE_STATUSES, Job
from app.settings import Settings
from benchmarks.harness import setups
from benchmarks.harness.processes import has_exited, wait_until
from benchmarks.harness.samples import encode_npy
from benchmarks.harness.service import (
    FAST_RECOVERY_SETTINGS,
    ServiceProcess,
    build_patch_headers,
    open_partial_patch,
)
from benchmarks.harness.webhooks import WEBHOOK_SETTINGS, Receiver
from loomsc_core.synthetic import union_of_subspaces

# One job can be hit by many faults, which must not exhaust its attempts.
SETTINGS = FAST_RECOVERY_SETTINGS | {
    **WEBHOOK_SETTINGS,
    "webhook_timeout_seconds": 3,
    "checkpoint_seconds": 0.2,
    "max_attempts": 20,
    "orphan_seconds": 10,
}
JOBS_PER_FAULT = 10
MAX_BACKLOG = 3  # Otherwise most jobs would run after the last fault.
MIN_RESUMED_ARI = 0.95
TIMEOUT_SECONDS = 180
TRUNCATED_FILENAME = "cut.csv"


@dataclass(frozen=True)
class JobSpec:
    seed: int
    trains: bool = False

    @property
    def fields(self) -> dict[str, Any]:
        training = {"encoder": "mlp", "pretrain_epochs": 200, "joint_epochs": 200}
        return {"n_clusters": 4, "seed": self.seed} | (training if self.trains else {})


@cache
def make_upload(seed: int) -> bytes:
    """Return samples noisy enough that each seed has distinct labels, including errors."""
    samples, _ = union_of_subspaces(160, 4, n_features=24, dimensions=(2, 4), noise=0.5, seed=seed)
    return encode_npy(samples)


@dataclass
class Report:
    jobs: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    restarts: int = 0
    resumed_aris: list[float] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class Trial:
    def __init__(self, setup: setups.Setup, receiver: Receiver, seed: int) -> None:
        self.setup, self.receiver, self.random = setup, receiver, random.Random(seed)
        self.api = setup.client()
        url = setup.postgres.url if setup.postgres else None
        self.database = Database(Settings(data_dir=setup.apis[0].data_dir, database_url=url))
        self.executor = ThreadPoolExecutor(3)
        self.submissions: list[tuple[JobSpec, Future[dict[str, Any]]]] = []
        self.resumed_datasets: list[dict[str, Any]] = []
        self._keys = count()

    def close(self) -> None:
        self.executor.shutdown(cancel_futures=True)
        self.api.close()
        self.database.engine.dispose()

    def request_with_retry(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Repeat a request until it gets a response other than 503."""

        def attempt() -> httpx.Response | None:
            with suppress(httpx.TransportError):
                response = self.api.request(method, path, **options)
                return None if response.status_code == 503 else response
            return None

        return wait_until(attempt, TIMEOUT_SECONDS)

    def submit_job(self, spec: JobSpec) -> None:
        request = {
            "files": {"file": make_upload(spec.seed)},
            "data": spec.fields | {"webhook_url": self.receiver.url},
            "headers": {"Idempotency-Key": str(next(self._keys))},
        }

        def submit() -> dict[str, Any]:
            return dict(
                self.request_with_retry("POST", "/v1/jobs", **request).raise_for_status().json()
            )

        self.submissions.append((spec, self.executor.submit(submit)))

    def list_active_jobs(self, *where: ColumnElement[bool]) -> Sequence[Job]:
        with self.database.transaction() as session:
            return session.scalars(select(Job).where(Job.status.in_(ACTIVE_STATUSES), *where)).all()

    def count_backlog(self) -> int:
        return sum(not future.done() for _, future in self.submissions) + len(
            self.list_active_jobs()
        )

    def find_training_process(self) -> tuple[ServiceProcess, psutil.Process]:
        """Return a worker and its pool process that is training a job with a checkpoint."""

        def find() -> tuple[ServiceProcess, psutil.Process] | None:
            if not self.count_backlog():
                self.submit_job(next(spec for spec, _ in self.submissions if spec.trains))
            training = (Job.status == "running", Job.checkpoint.is_not(None))
            for job in self.list_active_jobs(
                *training, Job.attempts <= 2
            ):  # Not one job every time.
                for worker in self.setup.workers:
                    started = worker.find_log_events("Started", job_id=job.id, attempt=job.attempts)
                    for child in worker.list_descendants():
                        if started and child.pid == started[-1]["pid"] and not has_exited(child):
                            return worker, child
            return None

        return wait_until(find, TIMEOUT_SECONDS)

    @contextmanager
    def open_partial_upload(self, port: int) -> Iterator[None]:
        """Send part of an upload, ending at a line break so that the part is a valid table."""
        head = f"PUT /v1/datasets/{TRUNCATED_FILENAME} HTTP/1.1\r\n"
        head += "Host: localhost\r\nContent-Length: 9000000"
        with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
            connection.sendall(f"{head}\r\n\r\n".encode() + b"1,2\n3,5\n" * 400_000)
            yield


def kill_api(trial: Trial) -> None:
    """Kill an API during a plain and a resumable upload, then resume the latter."""
    server, content = trial.random.choice(trial.setup.apis), make_upload(0)
    headers = {"Upload-Length": str(len(content))}
    upload = trial.request_with_retry("POST", "/v1/uploads", headers=headers).json()
    link = f"/v1/uploads/{upload['id']}"
    trial.request_with_retry("PATCH", link, content=content[:1000], headers=build_patch_headers(0))
    partial_patch = open_partial_patch(server.port, upload | {"offset": 1000}, content[1000:2000])
    with trial.open_partial_upload(server.port), partial_patch:
        if server in trial.setup.workers:
            server.find_child("api").kill()  # `loomsc serve` starts another.
        else:
            server.kill()
            server.start()
    server.wait_until_ready()
    offset = trial.request_with_retry("GET", link).json()["offset"]
    trial.request_with_retry(
        "PATCH", link, content=content[offset:], headers=build_patch_headers(offset)
    )
    dataset = trial.request_with_retry("POST", "/v1/datasets", json={"upload_id": upload["id"]})
    trial.resumed_datasets.append(dataset.raise_for_status().json())


def kill_training_child(trial: Trial) -> None:
    trial.find_training_process()[1].kill()


def kill_every_child(trial: Trial) -> None:
    """Kill all pool processes, whether they are idle, reading, fitting or committing."""
    for worker, queue in product(trial.setup.workers, ("train", "light")):
        for child in worker.find_child(queue).children():
            with suppress(psutil.NoSuchProcess):
                child.kill()


def kill_worker(trial: Trial) -> None:
    trial.find_training_process()[0].find_child("train").kill()


def kill_machine(trial: Trial) -> None:
    worker, _ = trial.find_training_process()
    worker.kill_all()
    worker.start().wait_until_ready()


def suspend_worker(trial: Trial) -> None:
    worker, child = trial.find_training_process()
    processes = [child, worker.find_child("train")]
    for process in processes:
        process.suspend()
    time.sleep(SETTINGS["lease_seconds"] + 3 * SETTINGS["reconcile_seconds"])
    for process in processes:
        process.resume()


def truncate_upload(trial: Trial) -> None:
    with trial.open_partial_upload(trial.random.choice(trial.setup.apis).port):
        time.sleep(0.1)


def kill_redis(trial: Trial) -> None:
    server = trial.setup.redis
    server.kill()
    time.sleep(1)
    server.start().wait_until_ready()


def flush_redis(trial: Trial) -> None:
    server = trial.setup.redis
    with redis.Redis.from_url(server.url) as client:
        for _ in range(20):
            client.flushall()
            time.sleep(0.05)


def kill_postgres(trial: Trial) -> None:
    server = trial.setup.postgres
    server.kill_all()
    time.sleep(trial.random.uniform(0, 1.5 * SETTINGS["lease_seconds"]))
    server.start().wait_until_ready()


Fault = Callable[[Trial], None]
PROCESS_FAULTS: list[Fault] = [
    kill_api,
    kill_training_child,
    kill_every_child,
    kill_worker,
    kill_machine,
    suspend_worker,
    truncate_upload,
]
FAULTS = {
    "single": PROCESS_FAULTS,
    "deployed": [*PROCESS_FAULTS, kill_redis, flush_redis, kill_postgres],
}


def inject_faults(trial: Trial, specs: list[JobSpec], faults: Sequence[Fault]) -> None:
    """Inject each fault while its fraction of the jobs is in progress."""
    for index, fault in enumerate(faults):
        wait_until(lambda: trial.count_backlog() <= MAX_BACKLOG, TIMEOUT_SECONDS)
        for spec in specs[index :: len(faults)]:
            trial.submit_job(spec)
        time.sleep(trial.random.uniform(0, 0.3))
        fault(trial)


def list_all(trial: Trial, kind: str) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = []
    cursor = ""
    while cursor is not None:
        page = trial.request_with_retry(
            "GET", f"/v1/{kind}", params={"limit": 500, "cursor": cursor}
        ).json()
        items, cursor = items + page["items"], page["next_cursor"]
    return items


def collect_results(trial: Trial) -> list[tuple[JobSpec, dict[str, Any], list[int] | None]]:
    """Return each submitted job's spec, final state and labels."""
    results, deadline = [], time.monotonic() + TIMEOUT_SECONDS
    for spec, future in trial.submissions:
        links, wait = future.result()["links"], max(0, deadline - time.monotonic())
        job = (
            future.result()
            | trial.request_with_retry("GET", links["self"], params={"wait": wait}).json()
        )
        results.append(
            (spec, job, trial.request_with_retry("GET", links["labels"]).json().get("labels"))
        )
        if job["status"] not in ACTIVE_STATUSES:
            deadline = time.monotonic() + TIMEOUT_SECONDS
    return results


def check_jobs(trial: Trial, expected: dict[JobSpec, list[int] | None], report: Report) -> None:
    results = collect_results(
        trial
    )  # Before the log is read, as a job may still be waiting to resume.
    resumed = {
        event["job_id"] for event in trial.setup.find_log_events("Resuming from a checkpoint")
    }
    for spec, job, labels in results[len(expected) :]:
        report.jobs += 1
        report.restarts += max(0, job["attempts"] - 1)
        if job["status"] != "succeeded":
            report.problems.append(f"lost, stuck or failed: {job}")
        elif job["id"] in resumed:
            report.resumed_aris.append(adjusted_rand_score(expected[spec], labels))
        elif labels != expected[spec]:
            report.problems.append(f"labels differ from the fault-free run: {job}")
    if min(report.resumed_aris, default=0) < MIN_RESUMED_ARI:
        report.problems.append(f"the ARIs of resumed training are {report.resumed_aris}")

    # This counter is incremented in the transaction that commits a result.
    commits = int(trial.api.fetch_metrics()["loomsc_succeeded_total", "job"])
    if not len(results) == len(list_all(trial, "jobs")) == commits:
        report.problems.append(f"{len(results)} requests led to {commits} commits")


def check_webhooks(trial: Trial, report: Report) -> None:
    def are_settled() -> bool:
        return all(
            (job["webhook"] or {}).get("status") != "pending" for job in list_all(trial, "jobs")
        )

    wait_until(are_settled, TIMEOUT_SECONDS)
    received = {(m.id, m.event["data"]["id"], m.event["type"]) for m in trial.receiver.messages}
    jobs = list_all(trial, "jobs")
    expected = {(f"msg_{job['id']}", job["id"], f"job.{job['status']}") for job in jobs}
    if received != expected:
        report.problems.append(f"missing or unexpected webhooks: {received ^ expected}")


def check_resumed_uploads(trial: Trial, report: Report) -> None:
    expected = np.load(io.BytesIO(make_upload(0)))[:100]
    for dataset in trial.resumed_datasets:
        trial.request_with_retry("GET", dataset["links"]["self"], params={"wait": TIMEOUT_SECONDS})
        preview = trial.request_with_retry(
            "GET", dataset["links"]["preview"], params={"limit": 100}
        )
        if not preview.is_success or not np.allclose(preview.json()["rows"], expected):
            report.problems.append(f"a resumed upload differs from its file: {dataset}")


def check_cleanup(trial: Trial, report: Report) -> None:
    datasets = list_all(trial, "datasets")
    if any(dataset["filename"] == TRUNCATED_FILENAME for dataset in datasets):
        report.problems.append("a truncated upload became a dataset")
    for task in list_all(trial, "jobs") + datasets:
        trial.request_with_retry("DELETE", task["links"]["self"])
    for upload in trial.request_with_retry("GET", "/v1/uploads").json()["items"]:
        trial.request_with_retry("DELETE", f"/v1/uploads/{upload['id']}")
    try:
        wait_until(lambda: not trial.setup.list_stored_files())
    except TimeoutError:
        report.problems.append(f"left after deleting everything: {trial.setup.list_stored_files()}")


def run_trial(
    name: str, directory: Path, *, n_jobs: int, faults: Sequence[Fault], seed: int
) -> Report:
    report = Report(faults=Counter(fault.__name__ for fault in faults))
    with (
        Receiver(*[503, 204, 204] * n_jobs) as receiver,
        setups.SETUPS[name](directory, **SETTINGS) as setup,
        closing(Trial(setup, receiver, seed)) as trial,
    ):
        specs = [JobSpec(n % 2, True) if n % 10 == 0 else JobSpec(n % 23) for n in range(n_jobs)]
        trial.random.shuffle(specs)
        for spec in dict.fromkeys(specs):
            trial.submit_job(spec)
        expected = {spec: labels for spec, _, labels in collect_results(trial)}
        inject_faults(trial, specs, trial.random.sample(faults, len(faults)))
        check_jobs(trial, expected, report)
        check_webhooks(trial, report)
        check_resumed_uploads(trial, report)
        check_cleanup(trial, report)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--setup", choices=FAULTS, action="append")
    parser.add_argument("--logs", type=Path, help="a new directory for the logs")
    arguments = parser.parse_args()
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    has_passed = True
    for name in arguments.setup or FAULTS:
        faults = FAULTS[name] * ceil(arguments.jobs / JOBS_PER_FAULT / len(FAULTS[name]))
        started = time.monotonic()
        with TemporaryDirectory() as scratch:
            directory = (arguments.logs or Path(scratch)).resolve() / name
            report = run_trial(
                name, directory, n_jobs=arguments.jobs, faults=faults, seed=arguments.seed
            )
        aris = report.resumed_aris
        print(f"{name}: {report.jobs} jobs in {time.monotonic() - started:.0f} s")
        print("  faults:", ", ".join(f"{n} × {fault}" for fault, n in report.faults.items()))
        print(f"  {report.restarts} restarts of jobs; {len(aris)} jobs resumed their training,")
        print(f"  at an ARI of {min(aris, default=0):.3f} or more with a fault-free run")
        success_message = (
            "none lost, stuck or committed twice; labels equal; webhooks sent; no file left"
        )
        print(*(f"  {line}" for line in report.problems or [success_message]), sep="\n", flush=True)
        has_passed &= not report.problems
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
