"""The single-machine and the distributed setup, behind one interface."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import httpx

from benchmarks.harness.backends import S3, Postgres, Redis
from benchmarks.harness.processes import wait_until
from benchmarks.harness.service import ApiClient, Server, ServiceProcess


@dataclass
class Setup:
    apis: list[Server]
    workers: list[ServiceProcess]
    redis: Redis | None = None
    postgres: Postgres | None = None
    s3: S3 | None = None

    @property
    def processes(self) -> list[ServiceProcess]:
        return list(dict.fromkeys([*self.apis, *self.workers]))

    def client(self) -> ApiClient:
        """Return a client that sends requests to the APIs round-robin."""
        api, ports = self.apis[0].client(), cycle([server.port for server in self.apis])

        def select_next_api(request: httpx.Request) -> None:
            request.url = request.url.copy_with(port=next(ports))

        api.event_hooks["request"].append(select_next_api)
        return api

    def find_log_events(self, message: str, **fields: object) -> list[dict[str, Any]]:
        """Return the matching lines of all logs, oldest first."""
        events = (
            event
            for process in self.processes
            for event in process.find_log_events(message, **fields)
        )
        return sorted(events, key=lambda event: event["time"])

    def get_worker(self, job: dict[str, Any], attempt: int = 1) -> ServiceProcess:
        """Wait until `attempt` of `job` starts, and return its worker."""
        fields = {"job_id": job["id"], "attempt": attempt}
        return wait_until(
            lambda: [w for w in self.workers if w.find_log_events("Started", **fields)]
        )[0]

    def list_stored_files(self) -> set[str]:
        """Return the keys of all files in the store, the caches and the scratch directories."""
        paths = (p.relative_to(r.data_dir) for r in self.processes for p in r.list_stored_files())
        local = {"/".join(path.parts[1:]) for path in paths}
        return local | (self.s3.list_keys() if self.s3 else set())

    def list_stored_task_ids(self) -> set[str]:
        """Return the ids of tasks that have files, plus "scratch" if there are scratch files."""
        return {key.partition("/")[0] for key in self.list_stored_files()}


@contextmanager
def start_single(directory: Path, *, on_redis: bool = False, **settings: Any) -> Iterator[Setup]:
    """Run `loomsc serve`, with Redis as the broker if `on_redis`."""
    with ExitStack() as stack:
        redis = stack.enter_context(Redis(directory / "redis")) if on_redis else None
        settings.setdefault("broker_url", redis.url if redis else "")
        server = stack.enter_context(Server(directory, **settings))
        yield Setup([server], [server], redis)


@contextmanager
def start_deployed(directory: Path, **settings: Any) -> Iterator[Setup]:
    """Run two APIs and two workers without a shared directory, on Redis, PostgreSQL and S3."""
    with ExitStack() as stack:
        s3 = S3(directory / "s3").start()  # First, because it starts slowest.
        stack.callback(s3.stop)
        redis = stack.enter_context(Redis(directory / "redis"))
        postgres = stack.enter_context(Postgres())
        s3.wait_until_ready()
        settings |= {"broker_url": redis.url, "database_url": postgres.url, "storage_url": s3.url}
        apis = [Server(directory / f"api-{n}", command="api", **settings) for n in (1, 2)]
        workers = [ServiceProcess(directory / f"worker-{n}", "worker", **settings) for n in (1, 2)]
        setup = Setup(apis, workers, redis, postgres, s3)
        for process in setup.processes:
            process.env = {**process.env, **s3.credentials}
            stack.callback(process.start().stop)
        for process in setup.processes:
            process.wait_until_ready()
        yield setup
        for process in setup.processes:  # Stop them concurrently.
            process.process.terminate()


SETUPS = {"single": start_single, "deployed": start_deployed}
