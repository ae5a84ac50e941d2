"""The ORM models. A schema change needs a migration in app/db/migrations/versions."""

import secrets
import time
from typing import Any, ClassVar, Literal

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, String
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from app.db.engine import CurrentTime

Queue = Literal["train", "light"]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
ACTIVE_STATUSES = ("queued", "running")
ID_PATTERN = r"^[0-9a-f]{24}$"
JsonObject = dict[str, Any]


def generate_id() -> str:
    """Return a task id. Ids sort by creation time, so they also serve as page cursors."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"


class Base(DeclarativeBase):
    """The declarative base, which maps annotations to column types."""

    type_annotation_map: ClassVar = {
        float: Double,
        int: BigInteger,
        JsonObject: JSON(none_as_null=True),
        list[JsonObject]: JSON,
        list[str]: JSON,
        Status: String,
        Queue: String,
    }


class Task(Base):
    """A unit of work. All kinds share one table, and so one lifecycle."""

    __tablename__ = "tasks"
    __table_args__ = (
        Index("tasks_by_owner", "owner", "kind", "id"),
        Index("tasks_by_status", "status", "queue", "owner", "id"),
        Index("tasks_by_turn", "owner", "queue", "started_at"),
        Index("tasks_by_size", "owner", "n_bytes"),
        Index("tasks_by_idempotency_key", "owner", "idempotency_key", "kind", unique=True),
    )
    __mapper_args__: Any = {"polymorphic_on": "kind", "with_polymorphic": "*"}  # noqa: RUF012

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    owner: Mapped[str]
    request_id: Mapped[str | None]
    idempotency_key: Mapped[str | None]
    fingerprint: Mapped[str | None]  # The digest of the request with that key.
    version: Mapped[int] = mapped_column(default=0)  # Incremented on each visible change.
    name: Mapped[str | None]
    tags: Mapped[list[str]] = mapped_column(default=list, server_default="[]")

    dataset_id: Mapped[str | None]  # No foreign key: a finished job outlives its dataset.
    filename: Mapped[str | None]
    options: Mapped[JsonObject | None]
    layout: Mapped[JsonObject | None]
    n_samples: Mapped[int | None]
    has_ids: Mapped[bool] = mapped_column(default=False)
    n_bytes: Mapped[int] = mapped_column(default=0)

    queue: Mapped[Queue]
    device: Mapped[str] = mapped_column(default="cpu")
    memory_needed: Mapped[int | None]  # Null makes a job unclaimable until its dataset is read.
    estimated_seconds: Mapped[float | None]
    queue_position: Mapped[int | None]  # This and the next are the forecast of a queued job.
    estimated_start_at: Mapped[float | None]

    status: Mapped[Status] = mapped_column(default="queued")
    stage: Mapped[str | None]
    progress: Mapped[float] = mapped_column(default=0.0)
    eta_seconds: Mapped[float | None]
    created_at: Mapped[float] = mapped_column(default=CurrentTime())
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]

    attempts: Mapped[int] = mapped_column(default=0)
    token: Mapped[str | None]  # Identifies the only attempt that may update this row.
    lease_expires_at: Mapped[float | None]
    worker_id: Mapped[str | None]  # Of the latest attempt.
    checkpoint: Mapped[str | None]  # Storage prefixes.
    result: Mapped[str | None]
    warnings: Mapped[list[JsonObject]] = mapped_column(default=list)
    error: Mapped[JsonObject | None]

    @property
    def is_active(self) -> bool:
        """Whether the task is queued or running."""
        return self.status in ACTIVE_STATUSES

    @property
    def upload_prefix(self) -> str:
        """The storage prefix of the uploaded file."""
        return f"{self.id}/upload"


class Dataset(Task):
    """The task that reads an upload, and its result."""

    __mapper_args__ = {"polymorphic_identity": "dataset"}  # noqa: RUF012

    statistics: Mapped[JsonObject | None] = mapped_column("facts", key="statistics")
    reading: Mapped[JsonObject | None]
    url: Mapped[str | None]  # At most one of these replaces the file under `upload_prefix`.
    upload_id: Mapped[str | None]


class Job(Task):
    """The task that clusters a dataset."""

    __mapper_args__ = {"polymorphic_identity": "job"}  # noqa: RUF012

    params: Mapped[JsonObject] = mapped_column(nullable=True)
    resolved: Mapped[JsonObject | None]
    summary: Mapped[JsonObject | None]
    source: Mapped[JsonObject | None]  # The JobSource of a recut or a split.
    reference_job_id: Mapped[str | None]  # No foreign key: a finished job outlives its reference.
    reference: Mapped[JsonObject | None]  # The comparison with that job.
    cluster_names: Mapped[JsonObject | None]  # A label, as text, to the name that the user set.
    webhook_url: Mapped[str | None]
    webhook: Mapped[JsonObject | None]  # The delivery's status and attempts.


class Prediction(Task):
    """The task that labels new samples with a job's model."""

    __mapper_args__ = {"polymorphic_identity": "prediction"}  # noqa: RUF012

    job_id: Mapped[str] = mapped_column(nullable=True, index=True)


class TrainingPoint(Base):
    """One epoch's losses or heat map, stored until the job's result contains them."""

    __tablename__ = "training_points"

    job_id: Mapped[str] = mapped_column(
        ForeignKey("tasks.id", ondelete="CASCADE"), primary_key=True
    )
    series: Mapped[str] = mapped_column(primary_key=True)  # pretrain, joint or snapshot.
    epoch: Mapped[int] = mapped_column(primary_key=True)
    value: Mapped[JsonObject]


class WebhookDelivery(Base):
    """The outbox: a webhook that has neither been delivered nor used up its attempts."""

    __tablename__ = "webhook_deliveries"

    job_id: Mapped[str] = mapped_column(
        ForeignKey("tasks.id", ondelete="CASCADE"), primary_key=True
    )
    host: Mapped[str]
    due_at: Mapped[float] = mapped_column(default=CurrentTime(), index=True)
    token: Mapped[str | None]  # Identifies the only attempt that may record its outcome.


class Upload(Base):
    """A resumable upload, of which `offset` of `length` bytes are stored."""

    __tablename__ = "uploads"

    id: Mapped[str] = mapped_column(primary_key=True)
    owner: Mapped[str] = mapped_column(index=True)
    filename: Mapped[str | None]
    metadata_header: Mapped[str | None]
    length: Mapped[int]
    offset: Mapped[int] = mapped_column(default=0)
    part_count: Mapped[int] = mapped_column(default=0)
    expires_at: Mapped[float]


class UploadPart(Base):
    """A stored byte range of a resumable upload."""

    __tablename__ = "upload_parts"

    upload_id: Mapped[str] = mapped_column(
        ForeignKey("uploads.id", ondelete="CASCADE"), primary_key=True
    )
    offset: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str]  # In storage and in `Sweep`, it takes the place of a task id.
    n_bytes: Mapped[int]

    @property
    def prefix(self) -> str:
        """The storage prefix of the part's file."""
        return f"{self.id}/part"


class Worker(Base):
    """One pool process that runs tasks."""

    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    queue: Mapped[Queue]
    devices: Mapped[JsonObject]  # Device name to memory in bytes.
    max_seconds: Mapped[float | None]  # Set if the process takes only small jobs.
    started_at: Mapped[float] = mapped_column(default=CurrentTime())
    seen_at: Mapped[float] = mapped_column(default=CurrentTime())


class Sweep(Base):
    """A task whose files are due for cleanup.

    Only files of tasks in this table are swept, so a server with the wrong database deletes
    nothing.
    """

    __tablename__ = "sweeps"

    task_id: Mapped[str] = mapped_column(primary_key=True)
    due_at: Mapped[float]


class MetricCounter(Base):
    """A Prometheus counter or histogram bucket, shared by all processes."""

    __tablename__ = "tallies"

    metric: Mapped[str] = mapped_column(primary_key=True)
    label: Mapped[str] = mapped_column(primary_key=True)
    bucket: Mapped[int] = mapped_column(primary_key=True)
    count: Mapped[int]
    seconds: Mapped[float]
