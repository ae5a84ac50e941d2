"""Storage in a local or shared directory."""

import os
from collections.abc import Iterable
from pathlib import Path

from app.storage.base import Storage


class LocalStorage(Storage):
    """Stores each file with a rename and an fsync."""

    def put(self, prefix: str, paths: Iterable[Path]) -> None:
        paths = list(paths)
        for path in paths:
            _fsync_path(path)
        target = self._move_files(prefix, paths)
        for path in (target, target.parent, self._root):
            _fsync_path(path)


def _fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
