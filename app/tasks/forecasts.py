"""The position and estimated start of queued jobs, from a simulation of the scheduler.

Forecasts are stored on the jobs, so a poll stays one lookup of a version.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple, get_args

from sqlalchemy import bindparam, func, select, update
from sqlalchemy.orm import Session

from app.context import Context
from app.db.engine import CurrentTime
from app.db.models import ACTIVE_STATUSES, Queue, Task
from app.tasks.workers import TaskRow, list_alive_capacities

_DEFAULT_SECONDS = 1.0  # For light tasks, which have no estimate.
_CALIBRATION_JOB_COUNT = 20
# A smaller change of the start is not stored, as each write invalidates the job's ETag.
_MIN_CHANGE_SECONDS, _MIN_CHANGE_FRACTION = 5, 0.1
_COLUMNS = Task.__table__.c
_ACTIVE_COLUMNS = """
    id kind owner status device memory_needed estimated_seconds eta_seconds started_at worker_id
    queue_position estimated_start_at
"""


class Forecast(NamedTuple):
    """A queued task's rank in the expected order of starts, from 1, and its start time."""

    task: TaskRow
    position: int
    start_at: float | None  # None while no live worker can claim the task.


def forecast_queue(context: Context, session: Session, queue: Queue) -> list[Forecast]:
    """Assign each queued task, in scheduling order, to the first free worker that fits it.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.
    session : Session
        The open transaction.
    queue : Queue
        The queue to simulate.

    Returns
    -------
    list[Forecast]
        One for each queued task, by position.
    """
    query = select(
        *(_COLUMNS[name] for name in _ACTIVE_COLUMNS.split()), CurrentTime().label("now")
    )
    query = query.where(Task.status.in_(ACTIVE_STATUSES), Task.queue == queue)
    tasks = session.execute(query.order_by(Task.id)).all()
    if not (queued := _sort_fairly(session, tasks, queue)):
        return []
    now, capacities = tasks[0].now, list_alive_capacities(context, session, queue)
    free_at = dict.fromkeys(capacities, now)
    scale = _measure_time_scale(session, queued[0].owner, queue) if len(tasks) > 1 else 1.0

    def get_duration(task: TaskRow) -> float:
        return float(scale * (task.estimated_seconds or _DEFAULT_SECONDS))

    for task in tasks:
        if task.status == "running" and task.worker_id in free_at:
            remaining = task.eta_seconds or task.started_at + get_duration(task) - now
            free_at[task.worker_id] = now + max(remaining, _DEFAULT_SECONDS)
    starts: list[tuple[float | None, TaskRow]] = []
    for task in queued:
        worker_ids = (key for key, capacity in capacities.items() if capacity.can_claim(task))
        worker_id = min(worker_ids, key=free_at.__getitem__, default=None)
        starts.append((free_at[worker_id] if worker_id else None, task))
        if worker_id:
            free_at[worker_id] += get_duration(task)
    starts.sort(key=lambda entry: entry[0] or float("inf"))
    return [Forecast(task, index, start) for index, (start, task) in enumerate(starts, 1)]


def refresh_forecasts(context: Context) -> None:
    """Store the forecasts of queued jobs that have changed."""
    is_queued = (_COLUMNS.id == bindparam("task_id"), _COLUMNS.status == "queued")
    statement = update(Task.__table__).where(*is_queued).values(version=_COLUMNS.version + 1)  # type: ignore[arg-type]
    with context.database.transaction() as session:
        rows = [
            {"task_id": task.id, "queue_position": position, "estimated_start_at": start_at}
            for queue in get_args(Queue)
            for task, position, start_at in forecast_queue(context, session, queue)
            if task.kind == "job" and _has_changed(task, position, start_at)
        ]
    if rows:
        with context.database.transaction(lock="forecasts") as session:
            session.connection().execute(statement, rows)


def _has_changed(task: TaskRow, position: int, start_at: float | None) -> bool:
    if start_at is None or task.estimated_start_at is None:
        return (position, start_at) != (task.queue_position, task.estimated_start_at)
    tolerance = max(_MIN_CHANGE_SECONDS, _MIN_CHANGE_FRACTION * (start_at - task.now))
    return bool(
        position != task.queue_position or abs(start_at - task.estimated_start_at) > tolerance
    )


def _sort_fairly(session: Session, tasks: Sequence[TaskRow], queue: Queue) -> list[TaskRow]:
    """Return the queued tasks in the order of `select_next_task`: round-robin over owners."""
    rounds = Counter(task.owner for task in tasks if task.status == "running")
    queued = [task for task in tasks if task.status == "queued"]
    latest_start = select(func.max(Task.started_at)).where(Task.queue == queue)
    served_at = {
        owner: session.scalar(latest_start.where(Task.owner == owner)) or 0
        for owner in {task.owner for task in queued}
    }
    keys = {}
    for task in queued:
        keys[task.id] = (rounds[task.owner], served_at[task.owner], task.id)
        rounds[task.owner] += 1
    return sorted(queued, key=lambda task: keys[task.id])


def _measure_time_scale(session: Session, owner: str, queue: Queue) -> float:
    """Return the median ratio of run time to estimate among the latest jobs of `owner`.

    An index finds one owner's latest jobs, and all owners share the workers.
    """
    ratio = (Task.finished_at - Task.started_at) / Task.estimated_seconds
    query = select(ratio).where(Task.owner == owner, Task.queue == queue, Task.started_at > 0)
    query = query.add_columns(Task.status, Task.attempts).order_by(Task.started_at.desc())
    rows = session.execute(query.limit(_CALIBRATION_JOB_COUNT))
    ratios = [row[0] for row in rows if row[0] and row.status == "succeeded" and row.attempts == 1]
    return float(median(ratios)) if ratios else 1.0
