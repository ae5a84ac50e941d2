"""Add names, tags, derived jobs, webhooks, imports, resumable uploads and queue forecasts."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name in ("name", "webhook_url", "reference_job_id", "url", "upload_id", "worker_id"):
        op.add_column("tasks", sa.Column(name, sa.String()))
    for name in ("source", "reference", "cluster_names", "webhook"):
        op.add_column("tasks", sa.Column(name, sa.JSON(none_as_null=True)))
    for name in ("estimated_seconds", "estimated_start_at"):
        op.add_column("tasks", sa.Column(name, sa.Double()))
    op.add_column("tasks", sa.Column("queue_position", sa.BigInteger()))
    op.add_column("tasks", sa.Column("tags", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("workers", sa.Column("max_seconds", sa.Double()))
    op.create_table(
        "webhook_deliveries",
        sa.Column("job_id", sa.String(), primary_key=True),
        sa.Column("host", sa.String(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False, index=True),
        sa.Column("token", sa.String()),
        sa.ForeignKeyConstraint(["job_id"], ["tasks.id"], ondelete="CASCADE"),
    )
    op.create_table(
        "uploads",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("owner", sa.String(), nullable=False, index=True),
        sa.Column("filename", sa.String()),
        sa.Column("metadata_header", sa.String()),
        sa.Column("length", sa.BigInteger(), nullable=False),
        sa.Column("offset", sa.BigInteger(), nullable=False),
        sa.Column("part_count", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "upload_parts",
        sa.Column("upload_id", sa.String(), primary_key=True),
        sa.Column("offset", sa.BigInteger(), primary_key=True),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("n_bytes", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["upload_id"], ["uploads.id"], ondelete="CASCADE"),
    )
