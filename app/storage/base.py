"""The storage interface, and the operations on the local directory that back it.

A file is written once, under `TASK_ID/DIRECTORY/NAME`, so a cached copy is never stale.
"""

import fcntl
import shutil
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from app.errors import make_disk_full_error
from app.locations import Location

_DISK_FULL_THRESHOLD_BYTES = 2**20
_MIN_SCRATCH_AGE_SECONDS = 5


class Storage(ABC):
    """Immutable task files, with local copies under `root`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.location = Location(None, PurePosixPath(root))  # Of the durable files.
        # On the same file system as the stored files, so that `put` is a rename.
        self._scratch_root = root / "scratch"
        self._scratch_root.mkdir(parents=True, exist_ok=True)

    @abstractmethod
    def put(self, prefix: str, paths: Iterable[Path]) -> None:
        """Move files into durable storage, keeping their names.

        Parameters
        ----------
        prefix : str
            The storage prefix, `TASK_ID/DIRECTORY`.
        paths : Iterable[Path]
            Files in a scratch directory.
        """

    def get_file(self, prefix: str, name: str) -> Path:
        """Return the local path of a stored file, downloading it if necessary.

        Parameters
        ----------
        prefix : str
            The storage prefix, `TASK_ID/DIRECTORY`.
        name : str
            The file name.

        Returns
        -------
        Path
            A path that is for reading only.

        Raises
        ------
        FileNotFoundError
            If no such file is stored.
        """
        return (self._root / prefix / name).resolve(strict=True)

    def get_directory(self, prefix: str) -> Path:
        """Return a local directory that contains every file under `prefix`."""
        return self._root / prefix

    def read_range(self, prefix: str, name: str, *, start: int, length: int) -> bytes:
        """Read a byte range of a stored file without downloading the rest.

        Parameters
        ----------
        prefix : str
            The storage prefix, `TASK_ID/DIRECTORY`.
        name : str
            The file name.
        start : int
            The offset of the first byte.
        length : int
            The maximum number of bytes.

        Returns
        -------
        bytes
            Fewer than `length` bytes if the file ends earlier.
        """
        with (self._root / prefix / name).open("rb") as file:
            file.seek(start)
            return file.read(length)

    def delete(self, task_id: str, *, keep_prefix: str | None = None) -> None:
        """Delete the files of `task_id`, except those under `keep_prefix`."""
        directory = self._root / task_id
        for path in directory.glob("*") if keep_prefix else [directory]:
            if keep_prefix is None or path != self._root / keep_prefix:
                shutil.rmtree(path, ignore_errors=True)

    def check(self) -> None:
        """Raise if files cannot be stored."""
        tempfile.TemporaryFile(dir=self._scratch_root).close()

    def get_free_bytes(self) -> int:
        """Return the free space of the local file system."""
        return shutil.disk_usage(self._scratch_root).free

    @contextmanager
    def scratch_directory(self) -> Iterator[Path]:
        """Yield an empty directory, deleted on exit, or by `sweep` if this process dies."""
        with (
            tempfile.TemporaryDirectory(
                dir=self._scratch_root, ignore_cleanup_errors=True
            ) as directory,
            Path(directory, "lock").open("w") as lock,
        ):
            fcntl.flock(lock, fcntl.LOCK_EX)
            Path(directory, "files").mkdir()
            try:
                yield Path(directory, "files")
            except Exception as error:
                # NumPy and safetensors report a full disk without its errno.
                if self.get_free_bytes() < _DISK_FULL_THRESHOLD_BYTES:
                    raise make_disk_full_error() from error
                raise

    def sweep(self, filter_existing: Callable[[Collection[str]], set[str]]) -> None:
        """Delete local files that no live process or task needs.

        Parameters
        ----------
        filter_existing : Callable[[Collection[str]], set[str]]
            Returns the subset of the given task ids that exist in the database.
        """
        for directory in self._scratch_root.iterdir():
            with suppress(BlockingIOError, FileNotFoundError, NotADirectoryError):
                if time.time() - directory.stat().st_mtime > _MIN_SCRATCH_AGE_SECONDS:
                    with (directory / "lock").open("a") as lock:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        shutil.rmtree(directory, ignore_errors=True)

    def _move_files(self, prefix: str, paths: Iterable[Path]) -> Path:
        target = self._root / prefix
        target.mkdir(parents=True, exist_ok=True)
        for path in paths:
            path.replace(target / path.name)
        return target
