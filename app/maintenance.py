"""Periodic recovery and cleanup. Every process runs it; concurrent runs are safe."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched

import structlog
from sqlalchemy import delete, select, update

from app.context import Context
from app.db.engine import CurrentTime
from app.db.models import Sweep, Task, Worker
from app.errors import OUTAGE_ERRORS, Failure, ServiceError
from app.jobs.admission import admit_pending_jobs, fail_unrunnable_jobs
from app.tasks.counters import record_events
from app.tasks.leases import REQUEUE_VALUES
from app.tasks.lifecycle import delete_task, delete_task_files, fail_tasks
from app.uploads.service import delete_expired_uploads

_BATCH_SIZE = 1000
logger = structlog.get_logger(__name__)


def start_maintenance(context: Context, *extra_tasks: Callable[[], None]) -> threading.Event:
    """Start the maintenance loop in a daemon thread.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.
    *extra_tasks : Callable[[], None]
        Also called on each iteration, every `reconcile_seconds`.

    Returns
    -------
    threading.Event
        Set it to stop the loop.
    """
    stop_event = threading.Event()
    arguments = (context, stop_event, extra_tasks)
    threading.Thread(target=_run_maintenance_loop, args=arguments, daemon=True).start()
    return stop_event


def _run_maintenance_loop(
    context: Context, stop_event: threading.Event, extra_tasks: Sequence[Callable[[], None]]
) -> None:
    swept_at = -float("inf")
    while not stop_event.is_set():
        routines = [reconcile_tasks]
        if time.monotonic() - swept_at > context.settings.sweep_seconds:
            swept_at = time.monotonic()
            routines += [delete_expired_records, delete_expired_uploads, sweep_files]
        periodic_tasks = list(extra_tasks)
        periodic_tasks += (partial(routine, context) for routine in routines)
        for periodic_task in periodic_tasks:
            try:
                periodic_task()
            except OUTAGE_ERRORS as error:
                logger.warning("Maintenance postponed: %s", Failure.from_error(error).message)
            except Exception:
                logger.exception("Maintenance failed")
        stop_event.wait(context.settings.reconcile_seconds)


def reconcile_tasks(context: Context) -> None:
    """Recover tasks with expired leases, admit pending jobs and fail unrunnable ones."""
    _recover_lost_tasks(context)
    admit_pending_jobs(context)
    fail_unrunnable_jobs(context)


def _recover_lost_tasks(context: Context) -> None:
    """Requeue the tasks whose lease has expired, or fail them after `max_attempts`."""
    max_attempts = context.settings.max_attempts
    is_expired = (Task.status == "running", Task.lease_expires_at < CurrentTime())
    message = f"Failed after {max_attempts} attempts: each time, the worker died or lost contact "
    message += "with the database or the file storage. The usual cause is too little memory."
    failure = Failure.from_error(ServiceError("worker_lost", message))
    for task_id in context.database.fetch_all(select(Task.id).where(*is_expired)):
        with context.database.transaction() as session:
            conditions = (Task.id == task_id, *is_expired)
            fail_tasks(context, session, failure, *conditions, Task.attempts >= max_attempts)
            requeue = update(Task).where(*conditions).values(**REQUEUE_VALUES)
            if row := session.execute(requeue.returning(Task.kind, Task.queue)).first():
                record_events(context, session, [("restart", row.kind, 0.0)])
        if row:
            logger.warning("Lease expired", **{f"{row.kind}_id": task_id})
            context.broker.wake(row.queue, task_id)


def delete_expired_records(context: Context) -> None:
    """Delete the rows of long-stopped workers, and tasks older than `retention_days`."""
    settings, database = context.settings, context.database
    is_stale = Worker.seen_at < CurrentTime() - settings.worker_memory_seconds
    database.execute(delete(Worker).where(is_stale))
    if settings.retention_days is not None:
        is_expired = Task.finished_at < CurrentTime() - settings.retention_days * 86_400
        for task in database.fetch_all(select(Task).where(is_expired).limit(_BATCH_SIZE)):
            with suppress(ServiceError):  # In use, or deleted concurrently.
                delete_task(context, type(task), owner=task.owner, task_id=task.id)


def sweep_files(context: Context) -> None:
    """Delete orphaned scratch and cache files, and the files named by due `Sweep` rows."""
    context.storage.sweep(partial(_filter_existing_ids, context))
    query = select(Sweep).where(Sweep.due_at < CurrentTime()).limit(_BATCH_SIZE)
    for row in context.database.fetch_all(query):
        delete_task_files(context, row.task_id)  # Skips an active task; finishing adds a new row.
        context.database.execute(delete(Sweep).filter_by(task_id=row.task_id, due_at=row.due_at))


def _filter_existing_ids(context: Context, task_ids: Collection[str]) -> set[str]:
    queries = (select(Task.id).where(Task.id.in_(ids)) for ids in batched(task_ids, _BATCH_SIZE))
    return {task_id for query in queries for task_id in context.database.fetch_all(query)}
