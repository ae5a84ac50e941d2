"""Adding, finishing and deleting tasks, together with their files."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import structlog
from sqlalchemy import ColumnElement, delete, or_, select, update
from sqlalchemy.orm import Session

from app.context import Context
from app.db.engine import CurrentTime
from app.db.models import ACTIVE_STATUSES, Job, Prediction, Status, Sweep, Task, WebhookDelivery
from app.errors import OUTAGE_ERRORS, Failure, RecordedError, ServiceError
from app.logs import get_request_id
from app.tasks.counters import record_task_finish
from app.tasks.queries import find_task
from app.tasks.quotas import check_queue_quota, check_storage_quota
from loomsc_core.errors import LoomError

type Condition = ColumnElement[bool]

NO_FORECAST = {"queue_position": None, "estimated_start_at": None}
logger = structlog.get_logger(__name__)


def store_upload(context: Context, task: Task, path: Path) -> AbstractContextManager[None]:
    """Store a task's upload, and delete it if the enclosed transaction is rejected.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.
    task : Task
        The task that the enclosed transaction adds. Its `n_bytes` is set.
    path : Path
        The uploaded file, in a scratch directory.
    """
    task.n_bytes = path.stat().st_size
    return store_file(context, task.id, task.upload_prefix, path)


@contextmanager
def store_file(context: Context, storage_id: str, prefix: str, path: Path) -> Iterator[None]:
    """Store `path` under `prefix`, to be swept unless the enclosed transaction records it."""
    with context.database.transaction() as session:
        schedule_sweep(context, session, [storage_id], context.settings.orphan_seconds)
    try:
        context.storage.put(prefix, [path])
        yield
    except (LoomError, OSError):  # After an outage the row may exist, so the sweep decides.
        context.storage.delete(storage_id)
        raise


def add_task(context: Context, session: Session, task: Task) -> None:
    """Insert a task within its owner's quotas.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.
    session : Session
        A transaction that holds the owner's lock.
    task : Task
        The new task, refreshed with its column defaults.

    Raises
    ------
    ServiceError
        With code `queue_full` or `storage_quota`.
    """
    check_queue_quota(context, session, type(task), owner=task.owner)
    check_storage_quota(context, session, task.n_bytes or 0, owner=task.owner)
    task.request_id = get_request_id()

    session.add(task)
    session.flush()
    session.refresh(task)
    logger.info("Queued", **{f"{task.kind}_id": task.id})


def finish_tasks(
    context: Context,
    session: Session,
    *where: Condition,
    status: Status,
    failure: Failure | None = None,
    **values: Any,
) -> list[Task]:
    """Move active tasks to a final status.

    Every task finishes through this function. Only active tasks match, so each finishes once.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.
    session : Session
        The open transaction.
    *where : Condition
        Conditions that select the tasks.
    status : Status
        `succeeded`, `failed` or `cancelled`.
    failure : Failure, optional
        The error to store.
    **values : Any
        Other columns to set.

    Returns
    -------
    list[Task]
        The tasks that this call finished.
    """
    values = {"n_bytes": 0, "error": failure and failure.model_dump(), **values}
    statement = (
        update(Task.__table__)  # type: ignore[arg-type]
        .where(Task.status.in_(ACTIVE_STATUSES), *where)
        .values(status=status, finished_at=CurrentTime(), version=Task.version + 1, **values)
        .values(token=None, lease_expires_at=None, checkpoint=None, stage=None, eta_seconds=None)
        .values(NO_FORECAST)
    )
    ids = session.scalars(statement.returning(Task.id)).all()
    query = select(Task).where(Task.id.in_(ids)).execution_options(populate_existing=True)
    tasks = list(session.scalars(query)) if ids else []
    for task in tasks:
        schedule_sweep(context, session, [task.id], context.settings.lease_seconds)
        if isinstance(task, Job) and task.webhook_url:
            task.webhook = {"status": "pending", "attempts": []}
            host = urlsplit(task.webhook_url).netloc.lower()
            session.add(WebhookDelivery(job_id=task.id, host=host))
            session.flush()
        record_task_finish(context, session, task)
        fields = {f"{task.kind}_id": task.id, "status": status, "code": failure and failure.code}
        logger.info("Finished", **fields)
    return tasks


def fail_tasks(context: Context, session: Session, failure: Failure, *where: Condition) -> None:
    """Finish the active tasks that match `where` with `failure`."""
    finish_tasks(context, session, *where, status="failed", failure=failure)


def update_task[T: Task](session: Session, task: T, **values: Any) -> T:
    """Set columns of `task` and increment its version, which invalidates its ETags.

    To derive `values` from the current ones, load `task` in a transaction with the owner's lock.
    """
    table = Task.__table__
    statement = update(table).where(table.c.id == task.id)  # type: ignore[arg-type]
    session.execute(statement.values(version=table.c.version + 1, **values))
    session.refresh(task)
    return task


def delete_task(context: Context, kind: type[Task], *, owner: str, task_id: str) -> None:
    """Delete a task, its predictions and their files.

    A worker that is running the task stops at its next lease renewal.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.
    kind : type[Task]
        Dataset, Job or Prediction.
    owner : str
        The owner of the task.
    task_id : str
        The id of the task.

    Raises
    ------
    ServiceError
        With code `not_found`, `dataset_in_use` or `job_in_use`.
    """

    def delete_rows() -> list[str]:
        with context.database.transaction(lock=owner) as session:
            ids = _find_deletable_ids(session, kind, owner, task_id)
            session.execute(delete(Task).where(Task.id.in_(ids)))
            schedule_sweep(context, session, ids, context.settings.lease_seconds)
        return ids

    try:
        ids = delete_rows()
    except OUTAGE_ERRORS as error:
        if Failure.from_error(error).code != "disk_full":
            raise
        # Deleting a row needs free space for the log, so delete the files first.
        with context.database.transaction() as session:
            _find_deletable_ids(session, kind, owner, task_id)
        context.storage.delete(task_id)
        ids = delete_rows()
    with suppress(*OUTAGE_ERRORS):  # The scheduled sweep retries.
        for deleted_id in ids:
            context.storage.delete(deleted_id)


def _find_deletable_ids(session: Session, kind: type[Task], owner: str, task_id: str) -> list[str]:
    """Return the ids of the task and its predictions. Raise if it is missing or in use."""
    find_task(session, kind, owner=owner, task_id=task_id)
    columns = Task.__table__.c
    inputs = (columns.dataset_id, columns.reference_job_id, columns.source["job_id"].as_string())
    uses_task = or_(*(column == task_id for column in inputs))
    dependents = select(Task).where(Task.status.in_(ACTIVE_STATUSES), uses_task)
    if dependent := session.scalar(dependents.limit(1)):
        noun = kind.__name__.lower()
        message = f"The {dependent.kind} {dependent.id} uses this {noun}. Wait for or delete it."
        raise ServiceError("job_in_use" if kind is Job else "dataset_in_use", message)
    return [task_id, *session.scalars(select(Prediction.id).where(Prediction.job_id == task_id))]


def discard_if_failed(context: Context, task: Task) -> None:
    """If `task` failed, delete it and raise its stored error."""
    if task.error is not None:
        delete_task(context, type(task), owner=task.owner, task_id=task.id)
        raise RecordedError(task.error)


def delete_task_files(context: Context, task_id: str) -> None:
    """Delete the files of a finished or deleted task, except its result."""
    with context.database.transaction() as session:
        task = session.get(Task, task_id)
    if task is None or not task.is_active:
        context.storage.delete(task_id, keep_prefix=task.result if task else None)


def schedule_sweep(
    context: Context, session: Session, ids: Collection[str], delay_seconds: float
) -> None:
    """Have `delete_task_files` run for each of the storage `ids` after `delay_seconds`."""
    values = {"due_at": CurrentTime() + delay_seconds}
    insert = context.database.build_upsert(Sweep).values(values)
    upsert = insert.on_conflict_do_update(index_elements=["task_id"], set_=values)
    if ids:
        session.connection().execute(upsert, [{"task_id": storage_id} for storage_id in ids])
