"""A kombu transport on one SQLite table.

kombu's own SQLite transport takes the write lock and two ORM queries for each poll, too much to
poll often. It also keeps delivered rows forever, cannot join Celery's event loop, and needs a
feature that SQLAlchemy is removing.
"""

import json
import os
import sqlite3
from contextlib import suppress
from functools import cached_property
from queue import Empty
from typing import Any
from weakref import WeakSet

from kombu.transport import virtual

_POLL_SECONDS = 0.015
_SETUP_SCRIPT = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, queue TEXT, payload TEXT);
"""
_POP_OLDEST = """
    DELETE FROM messages WHERE id = (SELECT min(id) FROM messages WHERE queue = ?) RETURNING payload
"""


class Channel(virtual.Channel):
    """A kombu channel whose queues are rows of the `messages` table."""

    @cached_property
    def _database(self) -> sqlite3.Connection:
        client: Any = self.connection.client
        path = client.transport_options["path"]
        database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        database.executescript(_SETUP_SCRIPT)
        _connected_channels.add(self)
        return database

    def _execute(self, statement: str, *values: str) -> list[Any]:
        return self._database.execute(statement, values).fetchall()

    def _put(self, queue: str, message: Any, **_: Any) -> None:
        self._execute("INSERT INTO messages VALUES (NULL, ?, ?)", queue, json.dumps(message))

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        if self._size(queue) and (rows := self._execute(_POP_OLDEST, queue)):
            return json.loads(rows[0][0])
        raise Empty

    def _size(self, queue: str) -> int:
        return int(self._execute("SELECT count(*) FROM messages WHERE queue = ?", queue)[0][0])

    def close(self) -> None:
        super().close()
        self.disconnect()

    def disconnect(self) -> None:
        """Close the connection; the next statement reopens it."""
        if database := vars(self).pop("_database", None):
            database.close()


_connected_channels: WeakSet[Channel] = WeakSet()


def _disconnect_all() -> None:
    """Close connections before a fork: SQLite's file locks are not inherited by the child."""
    for channel in _connected_channels:
        channel.disconnect()


os.register_at_fork(before=_disconnect_all)


class Transport(virtual.Transport):
    """A kombu transport that polls its channels from Celery's event loop."""

    Channel = Channel
    driver_type = driver_name = "sqlite"
    connection_errors = (*virtual.Transport.connection_errors, sqlite3.OperationalError)
    # Selects Celery's asynchronous pool, which has one pipe per child. The synchronous pool shares
    # a pipe under a lock that is never released if an idle child is killed.
    implements = virtual.Transport.implements.extend(asynchronous=True)

    def register_with_event_loop(self, connection: Any, loop: Any) -> None:
        loop.call_repeatedly(_POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        cycle: Any = self.cycle
        with suppress(Empty):
            cycle.get(self._deliver)
