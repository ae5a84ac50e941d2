"""Fetching a task's file: its stored upload, the parts of a resumable upload, or an import."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from app.datasets.import_policy import ImportPolicy
from app.datasets.import_sources import SourceFile, list_source_files
from app.db.models import Dataset
from app.errors import ServiceError
from app.storage.filenames import UPLOAD_FILE
from app.tasks.quotas import check_body_size, check_free_disk, check_storage_quota
from app.uploads.service import read_parts
from worker.attempt import Attempt


def fetch_file(attempt: Attempt, scratch: Path) -> Path:
    """Return a local path of the file that the attempt's task reads.

    An import is always copied, as a stored dataset may be a hard link to the file it was read from.

    Parameters
    ----------
    attempt : Attempt
        The running attempt, which holds the task.
    scratch : Path
        A directory for the copy, deleted after the attempt.

    Returns
    -------
    Path
        The file. An imported directory becomes a zip archive.
    """
    context, task, path = attempt.context, attempt.task, scratch / UPLOAD_FILE
    if isinstance(task, Dataset) and task.upload_id:
        with path.open("wb") as file:
            _Copier(attempt).copy(read_parts(context, task.upload_id), file)
    elif isinstance(task, Dataset) and task.url:
        _import_url(attempt, task.url, path)
    else:
        return context.storage.get_file(task.upload_prefix, UPLOAD_FILE)
    return path


def _import_url(attempt: Attempt, url: str, path: Path) -> None:
    policy, copier = ImportPolicy(attempt.context), _Copier(attempt)
    location = policy.parse_url(url)
    sources = _list_within_limits(attempt, list_source_files(policy, location))
    if sources[0].location == location:
        with path.open("wb") as file:
            return copier.copy(sources[0].chunks, file)
    with ZipFile(path, "w") as archive:
        for source in sorted(sources, key=lambda source: source.location.path):
            name = str(source.location.path.relative_to(location.path))
            name = name.encode(errors="replace").decode()  # A file name need not be valid UTF-8.
            with archive.open(name, "w", force_zip64=True) as member:
                copier.copy(source.chunks, member)
    return None


def _list_within_limits(attempt: Attempt, sources: Iterable[SourceFile]) -> list[SourceFile]:
    """Collect `sources`, and raise before any copy if they exceed a limit or the quota."""
    context, files, n_bytes = attempt.context, [], 0
    for source in sources:
        attempt.raise_if_interrupted()
        attempt.progress.advance("reading")
        files.append(source)
        n_bytes += source.n_bytes
        context.settings.enforce("max_archive_members", len(files), "files")
        check_body_size(context.settings, "upload", n_bytes)
    if not files:
        raise ServiceError("import_failed", "There is no file with content at url.", "url")
    with context.database.transaction() as session:
        check_storage_quota(context, session, n_bytes, owner=attempt.task.owner)
    check_free_disk(context, n_bytes)
    return files


class _Copier:
    """Copies chunks within the limits, which a source that grows after its listing could exceed."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._n_bytes = attempt, 0

    def copy(self, chunks: Iterable[bytes], file: IO[bytes]) -> None:
        attempt = self._attempt
        for chunk in chunks:
            attempt.raise_if_interrupted()
            attempt.progress.advance("reading")
            self._n_bytes += len(chunk)
            check_body_size(attempt.context.settings, "upload", self._n_bytes)
            check_free_disk(attempt.context, len(chunk))
            file.write(chunk)
