"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "sweeps",
        sa.Column("task_id", sa.String(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("task_id"),
    )
    op.create_table(
        "tallies",
        sa.Column("metric", sa.String(), nullable=False),
        sa.Column("label", sa.String(), nullable=False),
        sa.Column("bucket", sa.BigInteger(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("metric", "label", "bucket"),
    )
    op.create_table(
        "tasks",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("request_id", sa.String()),
        sa.Column("idempotency_key", sa.String()),
        sa.Column("fingerprint", sa.String()),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("dataset_id", sa.String()),
        sa.Column("filename", sa.String()),
        sa.Column("options", sa.JSON(none_as_null=True)),
        sa.Column("layout", sa.JSON(none_as_null=True)),
        sa.Column("n_samples", sa.BigInteger()),
        sa.Column("has_ids", sa.Boolean(), nullable=False),
        sa.Column("n_bytes", sa.BigInteger(), nullable=False),
        sa.Column("queue", sa.String(), nullable=False),
        sa.Column("device", sa.String(), nullable=False),
        sa.Column("memory_needed", sa.BigInteger()),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("stage", sa.String()),
        sa.Column("progress", sa.Double(), nullable=False),
        sa.Column("eta_seconds", sa.Double()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("started_at", sa.Double()),
        sa.Column("finished_at", sa.Double()),
        sa.Column("attempts", sa.BigInteger(), nullable=False),
        sa.Column("token", sa.String()),
        sa.Column("lease_expires_at", sa.Double()),
        sa.Column("checkpoint", sa.String()),
        sa.Column("result", sa.String()),
        sa.Column("warnings", sa.JSON(), nullable=False),
        sa.Column("error", sa.JSON(none_as_null=True)),
        sa.Column("facts", sa.JSON(none_as_null=True)),
        sa.Column("reading", sa.JSON(none_as_null=True)),
        sa.Column("params", sa.JSON(none_as_null=True)),
        sa.Column("resolved", sa.JSON(none_as_null=True)),
        sa.Column("summary", sa.JSON(none_as_null=True)),
        sa.Column("job_id", sa.String()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_tasks_job_id"), "tasks", ["job_id"])
    op.create_index("tasks_by_idempotency_key", "tasks", ["owner", "idempotency_key"], unique=True)
    op.create_index("tasks_by_owner", "tasks", ["owner", "kind", "id"])
    op.create_index("tasks_by_size", "tasks", ["owner", "n_bytes"])
    op.create_index("tasks_by_status", "tasks", ["status", "queue", "owner", "id"])
    op.create_index("tasks_by_turn", "tasks", ["owner", "queue", "started_at"])
    op.create_table(
        "workers",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("queue", sa.String(), nullable=False),
        sa.Column("devices", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "training_points",
        sa.Column("job_id", sa.String(), nullable=False),
        sa.Column("series", sa.String(), nullable=False),
        sa.Column("epoch", sa.BigInteger(), nullable=False),
        sa.Column("value", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["tasks.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job_id", "series", "epoch"),
    )
