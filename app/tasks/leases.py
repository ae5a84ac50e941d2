"""Leases on running tasks. Every write checks the attempt's token, to fence out old attempts."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, and_, delete, func, select, update
from sqlalchemy.orm import Session, aliased

from app.context import Context
from app.db.engine import CurrentTime
from app.db.models import JsonObject, Task, TrainingPoint
from app.errors import Failure
from app.tasks.counters import record_events
from app.tasks.lifecycle import NO_FORECAST, fail_tasks, finish_tasks
from app.tasks.workers import WorkerCapacity

REQUEUE_VALUES = {
    "status": "queued",
    "token": None,
    "lease_expires_at": None,
    "stage": None,
    "eta_seconds": None,
    "version": Task.version + 1,
}


def select_next_task(session: Session, capacity: WorkerCapacity) -> str | None:
    """Choose the task that a worker should run next, scheduling owners fairly.

    Owners are ordered by their number of running tasks, then by their latest start time.

    Parameters
    ----------
    session : Session
        The open transaction.
    capacity : WorkerCapacity
        The worker process's queue and devices.

    Returns
    -------
    str | None
        The id of the first owner's oldest claimable task, or None.
    """
    oldest = func.min(Task.id).label("id")
    queue_heads = (
        select(Task.owner, oldest)
        .where(capacity.build_claim_filter())
        .group_by(Task.owner)
        .subquery()
    )
    other = aliased(Task)
    same_owner = (other.owner == queue_heads.c.owner, other.queue == capacity.queue)
    running = select(func.count(other.id)).where(other.status == "running", *same_owner)
    served_at = select(func.coalesce(func.max(other.started_at), 0)).where(*same_owner)
    order = (running.scalar_subquery(), served_at.scalar_subquery(), queue_heads.c.id)
    task_id: str | None = session.scalar(select(queue_heads.c.id).order_by(*order).limit(1))
    return task_id


@dataclass(frozen=True)
class Lease:
    """One attempt's exclusive right to update `task`. Writes after its loss have no effect."""

    context: Context
    task: Task

    @property
    def result_prefix(self) -> str:
        """The storage prefix for this attempt's result."""
        return f"{self.task.id}/{self.task.token}"

    def renew(self, *, points: Iterable[tuple[str, int, JsonObject]] = (), **values: Any) -> bool:
        """Extend the lease by `lease_seconds`, and record progress.

        Parameters
        ----------
        points : Iterable[tuple[str, int, JsonObject]], optional
            Training points, as (series, epoch, value).
        **values : Any
            Task columns to set.

        Returns
        -------
        bool
            False if the lease is lost.
        """
        if values:
            values["version"] = Task.version + 1
        expiry = CurrentTime() + self.context.settings.lease_seconds
        renewal = update(Task).where(self._holds_lease).values(lease_expires_at=expiry, **values)
        rows = [
            {"job_id": self.task.id, "series": series, "epoch": epoch, "value": value}
            for series, epoch, value in points
        ]
        with self.context.database.transaction() as session:
            is_held = session.scalar(renewal.returning(Task.id)) is not None
            if is_held and rows:  # A resumed job repeats the epochs since its checkpoint.
                insert = self.context.database.build_upsert(TrainingPoint).on_conflict_do_nothing()
                session.connection().execute(insert, rows)
        return is_held

    def succeed(self, *, timings: Mapping[str, float], **values: Any) -> None:
        """Mark the task as succeeded, with the files under `result_prefix` as its result.

        Parameters
        ----------
        timings : Mapping[str, float]
            Seconds per stage, for the metrics.
        **values : Any
            Task columns to set.
        """
        values |= {"progress": 1.0, "result": self.result_prefix}
        with self.context.database.transaction() as session:
            if finish_tasks(self.context, session, self._holds_lease, status="succeeded", **values):
                session.execute(delete(TrainingPoint).where(TrainingPoint.job_id == self.task.id))
                record_events(self.context, session, (("stage", *t) for t in timings.items()))

    def fail(self, failure: Failure) -> None:
        """Mark the task as failed with `failure`."""
        with self.context.database.transaction() as session:
            fail_tasks(self.context, session, failure, self._holds_lease)

    def release(self) -> None:
        """Requeue the task without counting this attempt."""
        requeue = update(Task).where(self._holds_lease).values(**REQUEUE_VALUES)
        self.context.database.execute(requeue.values(attempts=Task.attempts - 1))

    @property
    def _holds_lease(self) -> ColumnElement[bool]:
        return and_(Task.id == self.task.id, Task.token == self.task.token)


def claim_task(
    context: Context, capacity: WorkerCapacity, worker_id: str | None = None
) -> Lease | None:
    """Atomically move the next claimable task to `running`.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.
    capacity : WorkerCapacity
        The worker process's queue and devices.
    worker_id : str, optional
        The process's id in the workers table, for the queue forecast.

    Returns
    -------
    Lease | None
        The new attempt's lease, or None if no task is claimable.
    """
    while True:
        with context.database.transaction() as session:
            if (task_id := select_next_task(session, capacity)) is None:
                return None
            statement = (
                update(Task)
                .where(Task.id == task_id, Task.status == "queued")
                .values(
                    status="running",
                    stage="starting",
                    token=secrets.token_hex(8),
                    attempts=Task.attempts + 1,
                    started_at=func.coalesce(Task.started_at, CurrentTime()),
                    lease_expires_at=CurrentTime() + context.settings.lease_seconds,
                    version=Task.version + 1,
                    worker_id=worker_id,
                    **NO_FORECAST,
                )
            )
            if session.scalar(statement.returning(Task.id)):  # Otherwise another worker claimed it.
                return Lease(context, session.get_one(Task, task_id))
