"""Task metrics, updated in the transaction of the event that they count."""

from bisect import bisect_left
from collections.abc import Iterable

from sqlalchemy.orm import Session

from app.context import Context
from app.db.models import MetricCounter, Task

# Stored rows identify a bucket by its index, so only append to this tuple.
BUCKET_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000)


def record_events(
    context: Context, session: Session, events: Iterable[tuple[str, str, float]]
) -> None:
    """Increment the metric counters.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.
    session : Session
        The open transaction.
    events : Iterable[tuple[str, str, float]]
        Tuples of a metric, a label value and a duration in seconds.
    """
    insert = context.database.build_upsert(MetricCounter)
    increments = {
        "count": MetricCounter.count + 1,
        "seconds": MetricCounter.seconds + insert.excluded.seconds,
    }
    statement = insert.on_conflict_do_update(
        index_elements=["metric", "label", "bucket"], set_=increments
    )
    for metric, label, seconds in sorted(events):  # A fixed order prevents PostgreSQL deadlocks.
        key = {"metric": metric, "label": label, "bucket": bisect_left(BUCKET_SECONDS, seconds)}
        session.connection().execute(statement, key | {"count": 1, "seconds": seconds})


def record_task_finish(context: Context, session: Session, task: Task) -> None:
    """Record the status, error code, wait time and run time of a finished `task`."""
    events: list[tuple[str, str, float]] = [(task.status, task.kind, 0.0)]
    if task.error:
        events.append(("failure", task.error["code"], 0.0))
    if task.started_at and task.finished_at:
        events.append(("wait", task.kind, task.started_at - task.created_at))
        events.append(("run", task.kind, task.finished_at - task.started_at))
    record_events(context, session, events)
