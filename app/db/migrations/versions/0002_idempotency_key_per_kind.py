"""Make idempotency keys unique per task kind, so that a dataset and its job may share one."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.drop_index("tasks_by_idempotency_key", "tasks")
    op.create_index(
        "tasks_by_idempotency_key", "tasks", ["owner", "idempotency_key", "kind"], unique=True
    )
