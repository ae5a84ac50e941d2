"""Finding the task that an earlier request with the same Idempotency-Key created."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.db.models import Task
from app.errors import ServiceError


@dataclass(frozen=True)
class Idempotency:
    """An Idempotency-Key, and the digest of the request that carried it."""

    key: str
    fingerprint: str


def find_by_key[T: Task](session: Session, kind: type[T], *, owner: str, key: str) -> T | None:
    """Return the owner's task of type `kind` that was created with `key`, or None."""
    return session.scalar(select(kind).where(kind.owner == owner, kind.idempotency_key == key))


def find_replayed_task[T: Task](
    session: Session, kind: type[T], *, owner: str, idempotency: Idempotency | None
) -> T | None:
    """Return the task that an identical earlier request created.

    Parameters
    ----------
    session : Session
        The open transaction.
    kind : type[Task]
        Dataset, Job or Prediction.
    owner : str
        The owner of the task.
    idempotency : Idempotency | None
        The request's key and digest, if it has a key.

    Returns
    -------
    Task | None
        None if the key is absent or unused.

    Raises
    ------
    ServiceError
        With code `idempotency_conflict`, if a different request used the key.
    """
    if idempotency is None:
        return None
    task = find_by_key(session, kind, owner=owner, key=idempotency.key)
    if task and task.fingerprint != idempotency.fingerprint:
        message = "This Idempotency-Key was already used for a different request."
        raise ServiceError("idempotency_conflict", message, "Idempotency-Key")
    return task
