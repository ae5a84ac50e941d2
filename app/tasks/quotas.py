"""Limits on request sizes, the disk, and each owner's stored bytes and unfinished tasks."""

from typing import Literal

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.context import Context
from app.db.models import ACTIVE_STATUSES, Task, Upload
from app.errors import ServiceError, make_disk_full_error
from app.settings import Settings


def check_body_size(settings: Settings, body_type: Literal["json", "upload"], size: int) -> None:
    """Raise `request_too_large` if `size` exceeds the setting for `body_type`."""
    setting = f"max_{body_type}_bytes"
    if size > (limit := getattr(settings, setting)):
        message = f"The request has at least {size:,} bytes; the limit is {limit:,}. "
        message += f"Send less, or raise LOOMSC_{setting.upper()}."
        raise ServiceError("request_too_large", message)


def check_free_disk(context: Context, n_bytes: int) -> None:
    """Raise `disk_full` if writing `n_bytes` would leave less than `min_free_bytes`."""
    if context.storage.get_free_bytes() - n_bytes < context.settings.min_free_bytes:
        raise make_disk_full_error()


def check_storage_quota(context: Context, session: Session, n_bytes: int, *, owner: str) -> int:
    """Check that an owner may store more bytes.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.
    session : Session
        The open transaction.
    n_bytes : int
        The additional size.
    owner : str
        The owner of the task.

    Returns
    -------
    int
        The bytes still available to the owner, before adding `n_bytes`.

    Raises
    ------
    ServiceError
        With code `storage_quota`.
    """
    limit = context.settings.max_owner_bytes
    totals = (
        select(func.sum(size)).filter_by(owner=owner) for size in (Task.n_bytes, Upload.length)
    )
    used_bytes = sum(int(session.scalar(total) or 0) for total in totals)
    if used_bytes + n_bytes > limit:
        raise ServiceError(
            "storage_quota",
            f"You store {used_bytes:,} bytes; {n_bytes:,} more exceed the limit of {limit:,}. "
            "Delete datasets, jobs or uploads, or raise LOOMSC_MAX_OWNER_BYTES.",
        )
    return limit - used_bytes


def check_queue_quota(context: Context, session: Session, kind: type[Task], *, owner: str) -> None:
    """Raise `queue_full` if `owner` has `max_owner_queue` unfinished tasks of type `kind`."""
    max_count = context.settings.max_owner_queue
    query = select(func.count(kind.id)).where(kind.owner == owner, kind.status.in_(ACTIVE_STATUSES))
    if session.execute(query).scalar_one() >= max_count:
        raise ServiceError(
            "queue_full",
            f"You have {max_count:,} unfinished {kind.__name__.lower()}s, the maximum that "
            "LOOMSC_MAX_OWNER_QUEUE allows. Retry after some have finished.",
        )
