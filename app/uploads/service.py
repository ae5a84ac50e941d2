"""The records and stored parts of resumable uploads.

Each part is an immutable file with its own storage id, so any API process can append the next.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from app.context import Context
from app.db.engine import CurrentTime
from app.db.models import (
    ACTIVE_STATUSES,
    ID_PATTERN,
    Dataset,
    Sweep,
    Upload,
    UploadPart,
    generate_id,
)
from app.errors import OUTAGE_ERRORS, ServiceError
from app.storage.filenames import UPLOAD_FILE
from app.tasks.lifecycle import schedule_sweep, store_file
from app.tasks.quotas import check_storage_quota

_MAX_PART_COUNT = 100_000  # Bounds the rows and objects that one upload can create.
_READ_BYTES = 8 * 2**20


def create_upload(context: Context, upload: Upload) -> Upload:
    """Insert `upload` and reserve its `length`, or raise `queue_full` or `storage_quota`."""
    settings, owner = context.settings, upload.owner
    with context.database.transaction(lock=owner) as session:
        count = session.execute(select(func.count(Upload.id)).filter_by(owner=owner)).scalar_one()
        if count >= settings.max_owner_queue:
            message = f"You have {count:,} uploads, the maximum that LOOMSC_MAX_OWNER_QUEUE allows."
            raise ServiceError("queue_full", f"{message} Delete some.")
        check_storage_quota(context, session, upload.length, owner=owner)
        upload.id, upload.expires_at = generate_id(), _compute_expiry(context, session)
        session.add(upload)
    return upload


def find_upload(session: Session, *, owner: str, upload_id: str) -> Upload:
    """Load an upload of `owner` within a transaction, or raise `not_found`."""
    query = select(Upload).filter_by(id=upload_id, owner=owner)
    if not re.fullmatch(ID_PATTERN, upload_id) or (upload := session.scalar(query)) is None:
        message = f"There is no upload {upload_id!r:.60}. It may have expired."
        raise ServiceError("not_found", message, "upload_id")
    return upload


def get_upload(context: Context, *, owner: str, upload_id: str) -> Upload:
    """Run `find_upload` in its own transaction."""
    with context.database.transaction() as session:
        return find_upload(session, owner=owner, upload_id=upload_id)


def check_offset(upload: Upload, offset: int) -> None:
    """Raise `offset_mismatch` unless `upload` has exactly `offset` bytes."""
    if offset != upload.offset:
        message = f"The upload has {upload.offset} bytes, not {offset}. Resume from that offset."
        raise ServiceError("offset_mismatch", message, "Upload-Offset")


def append_part(context: Context, upload: Upload, path: Path) -> Upload:
    """Store a file as the next part of an upload.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.
    upload : Upload
        The upload as it was before the part.
    path : Path
        A file named UPLOAD_FILE in a scratch directory.

    Returns
    -------
    Upload
        The upload with its new offset.

    Raises
    ------
    ServiceError
        With code `offset_mismatch` or `not_found`, after a concurrent append or deletion.
    """
    if upload.part_count >= _MAX_PART_COUNT:
        message = f"The upload has {_MAX_PART_COUNT:,} parts, the maximum. Send larger requests."
        raise ServiceError("request_too_large", message)
    part = UploadPart(
        upload_id=upload.id, offset=upload.offset, id=generate_id(), n_bytes=path.stat().st_size
    )
    transaction = context.database.transaction(lock=upload.owner)
    with store_file(context, part.id, part.prefix, path), transaction as session:
        current = find_upload(session, owner=upload.owner, upload_id=upload.id)
        check_offset(current, part.offset)
        session.add(part)
        sweep = delete(Sweep).where(Sweep.task_id == part.id, Sweep.due_at > CurrentTime())
        if not session.scalar(sweep.returning(Sweep.task_id)):  # The file may have been swept.
            raise ServiceError("unavailable", "Storing the part took too long. Resume the upload.")
        current.offset, current.part_count = part.offset + part.n_bytes, current.part_count + 1
        current.expires_at = _compute_expiry(context, session)
    return current


def read_parts(context: Context, upload_id: str) -> Iterator[bytes]:
    """Yield the content of an upload in order, in chunks of bounded size."""
    query = select(UploadPart).filter_by(upload_id=upload_id).order_by(UploadPart.offset)
    for part in context.database.fetch_all(query):
        for start in range(0, part.n_bytes, _READ_BYTES):
            length = min(_READ_BYTES, part.n_bytes - start)
            yield context.storage.read_range(part.prefix, UPLOAD_FILE, start=start, length=length)


def delete_upload(context: Context, *, owner: str, upload_id: str) -> None:
    """Delete an upload and its parts, or raise `not_found` or `upload_in_use`."""
    readers = select(Dataset.id).where(
        Dataset.status.in_(ACTIVE_STATUSES), Dataset.upload_id == upload_id
    )
    with context.database.transaction(lock=owner) as session:
        upload = find_upload(session, owner=owner, upload_id=upload_id)
        if dataset_id := session.scalar(readers.limit(1)):
            message = f"The dataset {dataset_id} is reading this upload. Wait for or delete it."
            raise ServiceError("upload_in_use", message)
        part_ids = session.scalars(select(UploadPart.id).filter_by(upload_id=upload_id)).all()
        schedule_sweep(context, session, part_ids, context.settings.lease_seconds)
        session.delete(upload)
    with suppress(*OUTAGE_ERRORS):  # The scheduled sweep retries.
        for part_id in part_ids:
            context.storage.delete(part_id)


def delete_expired_uploads(context: Context) -> None:
    """Delete the uploads that have received no part for `upload_expiry_seconds`."""
    for upload in context.database.fetch_all(
        select(Upload).where(Upload.expires_at < CurrentTime())
    ):
        with suppress(ServiceError):  # In use, or deleted concurrently.
            delete_upload(context, owner=upload.owner, upload_id=upload.id)


def _compute_expiry(context: Context, session: Session) -> float:
    now = session.execute(select(CurrentTime())).scalar_one()
    return now + context.settings.upload_expiry_seconds
