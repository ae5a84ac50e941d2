"""Worker heartbeats, and matching jobs to the workers' devices."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement, Row, and_, func, or_, select
from sqlalchemy.orm import Session

from app.context import Context
from app.db.engine import CurrentTime
from app.db.models import Queue, Task, Worker
from app.errors import ServiceError

type TaskRow = Row[*tuple[Any, ...]]  # Some columns of a task, by name.


@dataclass(frozen=True)
class WorkerCapacity:
    """The queue and devices of one worker process."""

    queue: Queue
    devices: Mapping[str, int]  # Memory in bytes of the CPU and at most one GPU.
    max_seconds: float | None = None  # If set, it claims only jobs with at most this estimate.

    @cached_property
    def bytes_by_device(self) -> dict[str, int]:
        """The available memory for each accepted value of a job's `device`."""
        by_type = {name.partition(":")[0]: size for name, size in self.devices.items()}
        return {**self.devices, **by_type, "auto": max(self.devices.values())}

    def build_claim_filter(self) -> ColumnElement[bool]:
        """Return the SQL condition for queued tasks that fit these devices."""
        limits = self.bytes_by_device.items()
        conditions = (
            and_(Task.device == name, Task.memory_needed <= size) for name, size in limits
        )
        is_small = [Task.estimated_seconds <= self.max_seconds] if self.max_seconds else []
        return and_(Task.status == "queued", Task.queue == self.queue, or_(*conditions), *is_small)

    def can_claim(self, task: TaskRow) -> bool:
        """Evaluate `build_claim_filter` for a queued task of this queue."""
        if self.max_seconds and (task.estimated_seconds or float("inf")) > self.max_seconds:
            return False
        limit = self.bytes_by_device.get(task.device, -1)
        return task.memory_needed is not None and bool(task.memory_needed <= limit)

    def select_device(self, task: Task) -> str:
        """Resolve the task's `device` to a device name, preferring a GPU with enough memory."""
        if task.device not in ("auto", "cuda"):
            return task.device
        names = [name for name, size in self.devices.items() if size >= (task.memory_needed or 0)]
        return next((name for name in names if name != "cpu"), "cpu")


def record_heartbeat(context: Context, *, worker_id: str, capacity: WorkerCapacity) -> None:
    """Register the worker `worker_id`, or update its `seen_at`."""
    row = {"id": worker_id, "queue": capacity.queue, "devices": dict(capacity.devices)}
    insert = context.database.build_upsert(Worker).values(**row, max_seconds=capacity.max_seconds)
    upsert = insert.on_conflict_do_update(index_elements=["id"], set_={"seen_at": CurrentTime()})
    context.database.execute(upsert)


def mark_stopped(context: Context, *, worker_id: str) -> None:
    """Stop counting a worker as alive, but keep its devices in case it is restarting."""
    with context.database.transaction() as session:
        if worker := session.get(Worker, worker_id):
            worker.seen_at -= _get_heartbeat_timeout(context)


def count_alive(context: Context, session: Session) -> dict[str, int]:
    """Return the number of workers with a recent heartbeat and no `max_seconds`, by queue."""
    conditions = (_build_alive_filter(context), Worker.max_seconds.is_(None))
    query = select(Worker.queue, func.count()).where(*conditions).group_by(Worker.queue)
    return {"train": 0, "light": 0} | {row[0]: row[1] for row in session.execute(query)}


def list_alive_capacities(
    context: Context, session: Session, queue: Queue
) -> dict[str, WorkerCapacity]:
    """Return the capacity of each worker of `queue` with a recent heartbeat, by its id."""
    rows = session.scalars(
        select(Worker).where(_build_alive_filter(context), Worker.queue == queue)
    )
    return {row.id: WorkerCapacity(queue, row.devices, row.max_seconds) for row in rows}


def list_training_capacities(session: Session) -> list[WorkerCapacity]:
    """Return the capacity of each known training worker, alive or recently stopped."""
    devices = session.scalars(select(Worker.devices).where(Worker.queue == "train"))
    return [WorkerCapacity("train", memory) for memory in devices]


def check_runnable(capacities: list[WorkerCapacity], device: str, *, memory_needed: int) -> None:
    """Check that at least one worker could run a job.

    Parameters
    ----------
    capacities : list[WorkerCapacity]
        The known workers. If there is none, every job passes.
    device : str
        The job's `device` parameter.
    memory_needed : int
        The job's estimated memory in bytes.

    Raises
    ------
    ServiceError
        With code `device_unavailable` or `too_large_for_workers`.
    """
    limits = (capacity.bytes_by_device for capacity in capacities)
    sizes = [limit[device] for limit in limits if device in limit]
    if capacities and not sizes:
        names = ", ".join(sorted({name for capacity in capacities for name in capacity.devices}))
        message = f"No worker has the device {device}; they have {names}."
        raise ServiceError("device_unavailable", message, "device")
    if sizes and memory_needed > max(sizes):
        raise ServiceError(
            "too_large_for_workers",
            f"This job needs at least {memory_needed / 2**30:,.1f} GiB, and the maximum "
            f"worker memory for device={device} is {max(sizes) / 2**30:,.1f} GiB. "
            "Use a smaller width or fewer samples.",
        )


def _build_alive_filter(context: Context) -> ColumnElement[bool]:
    return Worker.seen_at > CurrentTime() - _get_heartbeat_timeout(context)


def _get_heartbeat_timeout(context: Context) -> float:
    return max(context.settings.lease_seconds / 2, 3 * context.settings.reconcile_seconds)
