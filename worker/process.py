"""A pool process: warms up, sends heartbeats, and runs tasks when it gets a wake message."""

import os
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import structlog
from billiard.process import current_process
from celery import current_app, shared_task, signals
from sqlalchemy import select

from app.context import Context
from app.db.models import Queue, Task
from app.errors import OUTAGE_ERRORS, Failure
from app.logs import configure_logging
from app.maintenance import start_maintenance
from app.queue.broker import WAKE_TASK
from app.settings import Settings
from app.tasks import leases, workers
from worker.attempt import Attempt
from worker.handlers import HANDLERS
from worker.warmup import warm_up

_RETRY_SECONDS = 5
_FORWARDED = ""  # The task id of a forwarded wake message, which is not forwarded again.
_FORWARD_SECONDS = 0.1  # Above the broker's delivery time.
logger = structlog.get_logger(__name__)


@dataclass(frozen=True)
class ProcessConfig:
    """Configuration from the main process.

    It must stay in the module that defines the Celery task: unpickling it registers the task in a
    spawned child.
    """

    queue: Queue
    running_marker: Path  # Exists until the worker shuts down.
    concurrency: int  # A process with this index, the last in the pool, takes only small jobs.


class PoolProcess:
    """The state of one child process of Celery's pool."""

    def __init__(self) -> None:
        settings = Settings()
        configure_logging(settings)
        self._context = Context.open(settings)
        self._id = secrets.token_hex(8)
        config: ProcessConfig = current_app.conf["loomsc_process_config"]
        self._running_marker = config.running_marker
        process_index = current_process().index  # type: ignore[attr-defined]
        self._capacity = warm_up(self._context.storage, config.queue, process_index)
        if process_index >= config.concurrency:
            self._capacity = replace(self._capacity, max_seconds=settings.small_job_seconds)
        self._is_busy = False
        self._heartbeat_file = settings.data_dir / f"{config.queue}.alive"  # For health checks.
        self._stop_event = start_maintenance(self._context, self._send_heartbeat)
        logger.info("Worker ready", queue=config.queue, devices=list(self._capacity.devices))

    def run_pending_tasks(self, task_id: str) -> None:
        """Handle a wake message: run tasks until none is claimable or the worker shuts down."""
        self._is_busy = True
        context, capacity, marker = self._context, self._capacity, self._running_marker
        try:
            self._forward_long_job(task_id)
            while marker.exists() and (lease := leases.claim_task(context, capacity, self._id)):
                attempt = Attempt(lease, capacity.select_device(lease.task), marker)
                attempt.run(HANDLERS[lease.task.kind])
        except OUTAGE_ERRORS as error:
            logger.warning("Task processing postponed: %s", Failure.from_error(error).message)
        finally:
            self._is_busy = False

    def stop(self) -> None:
        """Stop the heartbeats, and mark this worker as stopped."""
        self._stop_event.set()
        with suppress(*OUTAGE_ERRORS):
            workers.mark_stopped(self._context, worker_id=self._id)

    def _forward_long_job(self, task_id: str) -> None:
        """If this process cannot take the job, republish its message for a process that can."""
        if (max_seconds := self._capacity.max_seconds) is None or task_id == _FORWARDED:
            return
        query = select(Task.id).filter_by(id=task_id, status="queued")
        if self._context.database.fetch_all(query.where(Task.estimated_seconds > max_seconds)):
            self._context.broker.wake(self._capacity.queue, _FORWARDED)
            time.sleep(_FORWARD_SECONDS)  # The pool gives no message to a busy process.

    def _send_heartbeat(self) -> None:
        """Record a heartbeat, and republish wake messages if a task waits while this is idle."""
        context, queue = self._context, self._capacity.queue
        workers.record_heartbeat(context, worker_id=self._id, capacity=self._capacity)
        with suppress(OSError):  # A full disk must not prevent the wake messages below.
            self._heartbeat_file.touch()
        if self._is_busy:
            return
        with context.database.transaction() as session:
            if (task_id := leases.select_next_task(session, self._capacity)) is None:
                return
            worker_count = len(workers.list_alive_capacities(context, session, queue))
        # One per worker, because workers without the task's device also consume messages.
        context.broker.wake(queue, task_id, times=worker_count)


@cache
def _get_process() -> PoolProcess:
    return PoolProcess()


@signals.worker_process_init.connect
def _start_process(**_: Any) -> None:
    try:
        _get_process()
    except Exception:  # Celery would otherwise keep the broken child in its pool.
        logger.exception("The worker cannot start")
        time.sleep(_RETRY_SECONDS)
        os._exit(1)


@signals.worker_process_shutdown.connect
def _stop_process(**_: Any) -> None:
    if _get_process.cache_info().currsize:
        _get_process().stop()


@signals.setup_logging.connect
def _disable_celery_logging(**_: Any) -> None:
    """Prevent Celery from configuring logging, which it skips if this signal has a receiver."""


@shared_task(name=WAKE_TASK)
def handle_wake_message(task_id: str) -> None:
    """Run pending tasks in scheduling order, which need not start with `task_id`."""
    logger.debug("Wake message received", task_id=task_id)
    _get_process().run_pending_tasks(task_id)
