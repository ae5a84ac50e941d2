"""Storage in an object store such as S3, with a local cache."""

import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from obstore.exceptions import GenericError
from obstore.store import ObjectStore, S3Store, from_url

from app.locations import Location
from app.storage.base import Storage

_MIN_EVICTION_AGE_SECONDS = 300
# The longest wait for the response headers, and then for each chunk of the response body.
_READ_TIMEOUT_SECONDS = 30
# obstore cannot disable its timeout for a whole request, which includes the download.
_REQUEST_TIMEOUT = timedelta(days=365)
# The read timeout also runs while a request body is sent, so files above this size use a client
# whose timeout is scaled to the bytes in flight. Both clients tolerate 1 MiB per read timeout.
_SMALL_UPLOAD_BYTES = 2**20
_PART_BYTES = 5 * 2**20  # S3's minimum.
_MAX_PART_COUNT = 10_000  # S3's maximum.
_CONCURRENT_PART_COUNT = 4
# obstore ignores the AWS_* variables of these options once any client option is passed.
_CLIENT_OPTION_NAMES = """
    allow_http allow_invalid_certificates connect_timeout default_content_type http1_only http2_only
    http2_keep_alive_interval http2_keep_alive_timeout http2_keep_alive_while_idle pool_idle_timeout
    pool_max_idle_per_host proxy_ca_certificate proxy_excludes proxy_url randomize_addresses
    read_timeout timeout user_agent
"""


class ObjectStorage(Storage):
    """Uploads each file, and caches files by least recent use.

    Parameters
    ----------
    url : str
        The store and key prefix, such as `s3://BUCKET/PREFIX`.
    cache : Path
        The cache directory.
    cache_bytes : int
        The cache size above which `sweep` evicts directories.
    """

    def __init__(self, url: str, *, cache: Path, cache_bytes: int) -> None:
        super().__init__(cache)
        self._cache_bytes = cache_bytes
        self._store = self._upload_store = open_store(url)
        if isinstance(self._store, S3Store):
            path = PurePosixPath("/", self._store.prefix or "")
            self.location = Location(self._store.config["bucket"], path)
        if urlsplit(url).scheme != "memory":  # A second in-memory store would have other contents.
            timeout_scale = _CONCURRENT_PART_COUNT * _PART_BYTES / _SMALL_UPLOAD_BYTES
            self._upload_store = open_store(url, _READ_TIMEOUT_SECONDS * timeout_scale)

    def put(self, prefix: str, paths: Iterable[Path]) -> None:
        paths = list(paths)
        for path in paths:
            byte_count = path.stat().st_size
            store = self._upload_store if byte_count > _SMALL_UPLOAD_BYTES else self._store
            with _detect_missing_bucket():
                store.put(
                    f"{prefix}/{path.name}",
                    path,
                    chunk_size=max(_PART_BYTES, byte_count // _MAX_PART_COUNT + 1),
                    max_concurrency=_CONCURRENT_PART_COUNT,
                )
        with suppress(FileNotFoundError):  # A sweep may evict an upload that has no row yet.
            self._move_files(prefix, paths)

    def get_file(self, prefix: str, name: str) -> Path:
        if not (self._root / prefix / name).exists():
            with self.scratch_directory() as scratch:
                with (scratch / name).open("wb") as file, _detect_missing_bucket():
                    file.writelines(self._store.get(f"{prefix}/{name}"))
                self._move_files(prefix, [scratch / name])
        (self._root / prefix).touch()
        return super().get_file(prefix, name)

    def get_directory(self, prefix: str) -> Path:
        for key in self._list_keys(prefix):
            self.get_file(prefix, key.rpartition("/")[2])
        return super().get_directory(prefix)

    def read_range(self, prefix: str, name: str, *, start: int, length: int) -> bytes:
        with _detect_missing_bucket():
            return bytes(self._store.get_range(f"{prefix}/{name}", start=start, length=length))

    def delete(self, task_id: str, *, keep_prefix: str | None = None) -> None:
        super().delete(task_id, keep_prefix=keep_prefix)
        if keys := [
            key for key in self._list_keys(task_id) if key.rpartition("/")[0] != keep_prefix
        ]:
            self._store.delete(keys)

    def check(self) -> None:
        super().check()
        with _detect_missing_bucket():
            self._store.put("ready", b"")

    def sweep(self, filter_existing: Callable[[Collection[str]], set[str]]) -> None:
        super().sweep(filter_existing)
        cached_ids = {
            directory.name for directory in self._root.iterdir() if directory != self._scratch_root
        }
        for task_id in cached_ids - filter_existing(cached_ids):
            super().delete(task_id)
        with suppress(FileNotFoundError):  # Another process is sweeping the same cache.
            self._trim_cache()

    def _trim_cache(self) -> None:
        paths = [path for path in self._root.glob("*/*") if path.parent != self._scratch_root]
        total_bytes = 0
        for used_at, path in sorted(((p.stat().st_mtime, p) for p in paths), reverse=True):
            total_bytes += sum(file.stat().st_size for file in path.iterdir())
            if (
                total_bytes > self._cache_bytes
                and time.time() - used_at > _MIN_EVICTION_AGE_SECONDS
            ):
                shutil.rmtree(path, ignore_errors=True)

    def _list_keys(self, prefix: str) -> list[str]:
        return [entry["path"] for entry in self._store.list(prefix).collect()]


def open_store(url: str, read_timeout_seconds: float = _READ_TIMEOUT_SECONDS) -> ObjectStore:
    """Return a client of the store at `url`, configured by the AWS_* variables."""
    client_options: Any = {
        "timeout": _REQUEST_TIMEOUT,
        "read_timeout": timedelta(seconds=read_timeout_seconds),
    }
    for name in _CLIENT_OPTION_NAMES.split():
        if value := os.environ.get(f"AWS_{name.upper()}"):
            client_options[name] = value
    return from_url(
        url,
        client_options=client_options,
        retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=20)},
    )


@contextmanager
def _detect_missing_bucket() -> Iterator[None]:
    """obstore raises FileNotFoundError for any 404, which callers treat as a missing file."""
    try:
        yield
    except FileNotFoundError as error:
        if "NoSuchBucket" in str(error):
            raise GenericError(str(error)) from error
        raise
