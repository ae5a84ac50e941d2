"""Listing and reading the files of an import. Nothing here writes to the source."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from obstore.exceptions import BaseError as StoreError

from app.datasets.import_policy import ImportPolicy
from app.errors import ServiceError
from app.locations import Location
from app.storage.object_store import open_store

_CHUNK_BYTES = 8 * 2**20
# O_PATH, where it exists, needs no read permission on the directory.
_DIRECTORY_FLAGS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # Opening a FIFO must not block.


class SourceFile(NamedTuple):
    """One file of an import. `chunks` opens it on the first iteration."""

    location: Location
    n_bytes: int
    chunks: Iterator[bytes]


def list_source_files(policy: ImportPolicy, location: Location) -> Iterator[SourceFile]:
    """Yield the file at a location, or else all files below it.

    Parameters
    ----------
    policy : ImportPolicy
        Checks each file.
    location : Location
        A file or a directory, in a bucket or on the file system.

    Yields
    ------
    SourceFile
        Files in no specific order.

    Raises
    ------
    ServiceError
        With code `import_not_allowed` or `import_failed`.
    """
    with _convert_errors(location):
        yield from (_list_objects if location.bucket else _list_local_files)(policy, location)


def _list_objects(policy: ImportPolicy, location: Location) -> Iterator[SourceFile]:
    store = open_store(f"s3://{location.bucket}")

    def read_chunks(key: str) -> Iterator[bytes]:
        with _convert_errors(location):
            yield from store.get(key).stream(_CHUNK_BYTES)

    try:
        pages = iter([[store.head(location.key)]]) if location.key else store.list()
    except FileNotFoundError:
        pages = store.list(location.key)
    for page in pages:
        for entry in page:
            member = Location(location.bucket, PurePosixPath("/", entry["path"]))
            if entry["size"]:  # An empty object may be a directory marker.
                policy.resolve_location(member)
                yield SourceFile(member, entry["size"], read_chunks(entry["path"]))


def _list_local_files(policy: ImportPolicy, location: Location) -> Iterator[SourceFile]:
    directories = [location]
    if not (path := Path(policy.resolve_location(location).path)).is_dir():
        yield SourceFile(location, path.stat().st_size, _read_local_file(location, path))
        return
    while directories:
        directory = directories.pop()
        for child in Path(directory.path).iterdir():
            member = Location(None, PurePosixPath(child))
            path = Path(policy.resolve_location(member).path)
            if not path.is_dir():
                yield SourceFile(member, path.stat().st_size, _read_local_file(member, path))
            elif child.is_symlink():  # Following it could loop.
                raise _make_import_error(member, "it is a symbolic link to a directory")
            else:
                directories.append(member)


def _read_local_file(location: Location, resolved_path: Path) -> Iterator[bytes]:
    with _convert_errors(location):
        descriptor = _open_without_links(resolved_path)
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise _make_import_error(location, "it is not a regular file")
            while chunk := os.read(descriptor, _CHUNK_BYTES):
                yield chunk
        finally:
            os.close(descriptor)


def _open_without_links(path: Path) -> int:
    """Open each segment with O_NOFOLLOW, so that a link created after the check is an error."""
    descriptor = os.open(path.root, _DIRECTORY_FLAGS)
    for index, name in enumerate(path.parts[1:], 2):
        flags = _FILE_FLAGS if index == len(path.parts) else _DIRECTORY_FLAGS
        try:
            child_descriptor = os.open(name, flags, dir_fd=descriptor)
        finally:
            os.close(descriptor)
        descriptor = child_descriptor
    return descriptor


@contextmanager
def _convert_errors(location: Location) -> Iterator[None]:
    """Report a failure of the source as such, and not as one of the service's storage."""
    try:
        yield
    except FileNotFoundError as error:
        raise _make_import_error(location, "it does not exist, or has a broken link") from error
    except (OSError, StoreError) as error:
        reason = getattr(error, "strerror", None) or "the bucket denied access or is unreachable"
        raise _make_import_error(location, reason) from error


def _make_import_error(location: Location, reason: str) -> ServiceError:
    message = f"{str(location.path)!r:.200} cannot be imported: {reason}."
    return ServiceError("import_failed", message, "url")
