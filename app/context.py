"""The resources that API and worker processes share."""

import fcntl
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from app.db.engine import Database
from app.queue.broker import Broker
from app.settings import Settings
from app.storage.base import Storage
from app.storage.local import LocalStorage
from app.storage.object_store import ObjectStorage


@dataclass(frozen=True, eq=False)
class Context:
    """The settings of one process, and its connections to the database, storage and broker."""

    settings: Settings
    database: Database
    storage: Storage
    broker: Broker

    @classmethod
    def open(cls, settings: Settings) -> Self:
        """Create the data directory and the clients that `settings` describe."""
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return cls(settings, Database(settings), _open_storage(settings), Broker(settings))

    def prepare(self) -> None:
        """Create or migrate the tables. Safe to call from concurrent processes."""
        with (self.settings.data_dir / "start.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.database.migrate()
            # Concurrent first uses would race to create the file.
            if self.settings.broker_url is None:
                self.broker.check()

    def close(self) -> None:
        """Close all broker and database connections."""
        self.broker.close()
        self.database.engine.dispose()


def _open_storage(settings: Settings) -> Storage:
    if settings.storage_url is None:
        return LocalStorage(settings.data_dir / "files")
    url = urlsplit(settings.storage_url)
    if url.scheme in ("file", ""):
        return LocalStorage(Path(unquote(url.netloc + url.path)).resolve())
    cache = settings.data_dir / "cache"
    return ObjectStorage(settings.storage_url, cache=cache, cache_bytes=settings.cache_bytes)
