"""The database engine: SQLite in WAL mode, or PostgreSQL."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import orjson
from anyio import to_thread
from sqlalchemy import (
    Boolean,
    Double,
    Executable,
    create_engine,
    event,
    func,
    make_url,
    select,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import Session
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from app.settings import Settings


class CurrentTime(FunctionElement[float]):
    """Unix time on the database's clock, the only clock that all processes share."""

    type = Double()
    inherit_cache = True


@compiles(CurrentTime, "sqlite")
def _compile_sqlite_time(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(CurrentTime, "postgresql")
def _compile_postgresql_time(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


class JsonListContains(FunctionElement[bool]):
    """Whether a JSON list of strings, the first argument, has the second as an element."""

    type = Boolean()
    inherit_cache = True


@compiles(JsonListContains)
def _compile_contains(element: JsonListContains, compiler: SQLCompiler, **options: Any) -> str:
    function = "json_each" if compiler.dialect.name == "sqlite" else "json_array_elements_text"
    array, text = (compiler.process(clause, **options) for clause in element.clauses)
    return f"(EXISTS (SELECT 1 FROM {function}({array}) WHERE value = {text}))"


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # synchronous=FULL: an accepted job survives a power failure.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
    # SQLite's own function converts only ASCII letters.
    connection.create_function("lower", 1, lambda text: text and text.lower(), deterministic=True)


def _configure_postgresql(connection: Any, _: object, *, seconds: float) -> None:
    """Limit idle transactions, so that a suspended process releases its row locks."""
    connection.execute(f"SET idle_in_transaction_session_timeout = {round(seconds * 1000)}")
    connection.commit()


class Database:
    """Transactions and single statements on the database that the settings name."""

    def __init__(self, settings: Settings) -> None:
        url = make_url(settings.database_url or "sqlite://")
        self._is_sqlite = url.get_backend_name() == "sqlite"
        options: dict[str, Any]
        if self._is_sqlite:
            url = url.set(database=url.database or str(settings.data_dir / "records.sqlite"))
            options = {"connect_args": {"timeout": 20}, "max_overflow": -1}
        else:
            url = url.set(drivername="postgresql+psycopg")
            timeouts = {"connect_timeout": 3, "tcp_user_timeout": 10_000}
            options = {"connect_args": timeouts, "pool_pre_ping": True}
        self.engine = create_engine(
            url,
            json_serializer=lambda value: orjson.dumps(value).decode(),
            json_deserializer=orjson.loads,
            hide_parameters=True,
            **options,
        )
        timeout = max(settings.lease_seconds / 2, 2)
        configure_postgresql = partial(_configure_postgresql, seconds=timeout)
        configure = _configure_sqlite if self._is_sqlite else configure_postgresql
        event.listen(self.engine, "connect", configure)

    @contextmanager
    def transaction(self, *, lock: str | None = None) -> Iterator[Session]:
        """Open a transaction that commits on exit, or rolls back on an exception.

        Parameters
        ----------
        lock : str, optional
            Transactions with the same lock name run one at a time.

        Yields
        ------
        Session
            A session whose objects stay readable after the commit.
        """
        with Session(self.engine, expire_on_commit=False) as session, session.begin():
            if lock and self._is_sqlite:
                session.execute(text("BEGIN IMMEDIATE"))
            elif lock:
                session.execute(select(func.pg_advisory_xact_lock(func.hashtext(lock))))
            yield session

    def execute(self, statement: Executable) -> None:
        """Execute one write statement in its own transaction."""
        with self.transaction() as session:
            session.execute(statement)

    def fetch_all(self, query: Executable) -> Sequence[Any]:
        """Return the first column or entity of each row of `query`, in its own transaction."""
        with self.transaction() as session:
            return session.scalars(query).all()

    def list_files(self) -> list[str]:
        """Return the paths of SQLite's files; PostgreSQL has none."""
        suffixes = ("", "-wal", "-shm") if self._is_sqlite else ()
        return [f"{self.engine.url.database}{suffix}" for suffix in suffixes]

    def build_upsert(self, table: Any) -> sqlite.Insert | postgresql.Insert:
        """Return an INSERT into `table` that has the dialect's `on_conflict_*` methods."""
        return sqlite.insert(table) if self._is_sqlite else postgresql.insert(table)

    async def fetch_scalar(self, statement: Executable, values: Mapping[str, object]) -> Any:
        """Run a primary-key lookup with bound `values`, without blocking the event loop."""

        def execute() -> Any:
            with self.engine.connect() as connection:
                return connection.scalar(statement, values)

        # A WAL read never blocks, and takes less time than a handoff to a thread.
        return execute() if self._is_sqlite else await to_thread.run_sync(execute)

    def migrate(self) -> None:
        """Apply all pending Alembic migrations, under a lock."""
        from alembic import command, config

        alembic = config.Config()
        scripts = str(Path(__file__).with_name("migrations"))
        alembic.set_main_option("script_location", scripts.replace("%", "%%"))
        with self.transaction(lock="migrations") as session:
            alembic.attributes["connection"] = session.connection()
            command.upgrade(alembic, "head")
