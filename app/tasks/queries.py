"""Looking up one task, restricted to its owner."""

import re

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.context import Context
from app.db.models import ID_PATTERN, Task
from app.errors import ServiceError


def make_not_found_error(kind: type[Task], task_id: str) -> ServiceError:
    """Return the `not_found` error for the task `task_id` of type `kind`."""
    return ServiceError("not_found", f"There is no {kind.__name__.lower()} {task_id!r:.60}.")


def validate_id(kind: type[Task], task_id: str) -> None:
    """Raise `not_found` unless `task_id` is well formed."""
    if not re.fullmatch(ID_PATTERN, task_id):
        raise make_not_found_error(kind, task_id)


def find_task[T: Task](session: Session, kind: type[T], *, owner: str, task_id: str) -> T:
    """Load a task within a transaction.

    Parameters
    ----------
    session : Session
        The open transaction.
    kind : type[Task]
        Dataset, Job or Prediction.
    owner : str
        The owner of the task.
    task_id : str
        The id of the task.

    Returns
    -------
    Task
        The task.

    Raises
    ------
    ServiceError
        With code `not_found`, also for another owner's task, so that its existence stays hidden.
    """
    validate_id(kind, task_id)
    task = session.scalar(select(kind).where(kind.id == task_id, kind.owner == owner))
    if task is None:
        raise make_not_found_error(kind, task_id)
    return task


def get_task[T: Task](context: Context, kind: type[T], *, owner: str, task_id: str) -> T:
    """Run `find_task` in its own transaction."""
    with context.database.transaction() as session:
        return find_task(session, kind, owner=owner, task_id=task_id)


def get_result_prefix(task: Task) -> str:
    """Return the storage prefix of a task's result.

    Parameters
    ----------
    task : Task
        A task in any status.

    Returns
    -------
    str
        The prefix of the attempt that succeeded.

    Raises
    ------
    ServiceError
        With code `not_finished` or `no_result`.
    """
    if task.result is not None:
        return task.result
    if task.is_active:
        raise ServiceError("not_finished", f"The {task.kind} is still {task.status}.")
    reason = f"failed: {task.error['message']}" if task.error else "was cancelled."
    raise ServiceError("no_result", f"The {task.kind} has no result, because it {reason}")
