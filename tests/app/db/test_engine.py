import errno
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import exc, text

from app.db.models import Base
from app.errors import OUTAGE_ERRORS, Failure


@pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
def test_migrated_schema_equals_orm_models(context):
    with context.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


@pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
def test_concurrent_first_migrations_succeed(open_context, tmp_path, database_url):
    directories = [tmp_path / (f"machine-{n}" if database_url else "shared") for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(open_context, data_dir=directory) for directory in directories]
    assert [future.exception() for future in futures] == [None] * 4


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_idle_transaction_loses_its_locks(open_context):
    database = open_context(lease_seconds=1).database
    with (
        pytest.raises(OUTAGE_ERRORS),
        database.transaction(lock="row"),
        database.transaction() as other,
    ):
        other.execute(text("SET LOCAL lock_timeout = '20s'"))
        other.execute(text("SELECT pg_advisory_xact_lock(hashtext('row'))"))
        other.execute(text("INSERT INTO sweeps VALUES ('went on', 0)"))
    with database.transaction() as session:
        assert session.scalar(text("SELECT task_id FROM sweeps")) == "went on"


def test_full_disk_errors_map_to_disk_full(context):
    with pytest.raises(exc.OperationalError) as raised, context.database.transaction() as session:
        session.execute(text("PRAGMA max_page_count = 1"))
        session.execute(text("INSERT INTO sweeps VALUES (zeroblob(1000000), 0)"))
    for error in (raised.value, OSError(errno.ENOSPC, "No space", "/a/server/path")):
        failure = Failure.from_error(error)
        assert (failure.code, failure.status) == ("disk_full", 507)
        assert "/" not in failure.message
