"""Claiming the rows that `finish_tasks` adds to the outbox, and recording each attempt."""

import random
import secrets
from collections.abc import Collection
from http import HTTPStatus

from sqlalchemy import select, update

from app.context import Context
from app.db.engine import CurrentTime
from app.db.models import Job, WebhookDelivery
from app.jobs.schemas import WebhookAttempt
from app.tasks.lifecycle import update_task

MAX_ATTEMPT_COUNT = 11  # With the default first delay, the last attempt is after about 16 hours.
_BACKOFF_FACTOR = 3
_JITTER = 0.1  # Spreads the retries of deliveries that failed together.
_CLAIM_MARGIN_SECONDS = 5  # Beyond the request's timeout, for recording the attempt.


def claim_delivery(
    context: Context, *, excluded_hosts: Collection[str]
) -> tuple[Job, WebhookDelivery] | None:
    """Claim the delivery that has been due the longest.

    The claim postpones `due_at`, so another process repeats the attempt if this one dies.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.
    excluded_hosts : Collection[str]
        Values of `WebhookDelivery.host` to skip.

    Returns
    -------
    tuple[Job, WebhookDelivery] | None
        The job and its claimed row, or None if no delivery is due.
    """
    is_due = WebhookDelivery.due_at <= CurrentTime()
    query = select(Job).join(WebhookDelivery, WebhookDelivery.job_id == Job.id)
    query = query.where(is_due, WebhookDelivery.host.not_in(excluded_hosts))
    expiry = CurrentTime() + context.settings.webhook_timeout_seconds + _CLAIM_MARGIN_SECONDS
    while True:
        with context.database.transaction() as session:
            if (job := session.scalar(query.order_by(WebhookDelivery.due_at).limit(1))) is None:
                return None
            claim = update(WebhookDelivery).where(WebhookDelivery.job_id == job.id, is_due)
            claim = claim.values(due_at=expiry, token=secrets.token_hex(8))
            if delivery := session.scalar(claim.returning(WebhookDelivery)):
                return job, delivery


def record_attempt(
    context: Context, job: Job, delivery: WebhookDelivery, attempt: WebhookAttempt
) -> None:
    """Show an attempt on its job, and schedule a retry or remove the outbox row.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.
    job : Job
        The job whose end the webhook reports.
    delivery : WebhookDelivery
        The claimed row. Nothing is recorded if it was deleted or claimed again.
    attempt : WebhookAttempt
        The attempt's outcome.
    """
    query = select(WebhookDelivery).filter_by(job_id=job.id, token=delivery.token)
    with context.database.transaction(lock=job.owner) as session:
        if (row := session.scalar(query.with_for_update())) is None:
            return
        job = session.get_one(Job, job.id)
        assert job.webhook is not None
        attempts = [*job.webhook["attempts"], attempt.model_dump(mode="json")]
        state: dict[str, object] = {"attempts": attempts}
        is_final = attempt.status_code == HTTPStatus.GONE or len(attempts) >= MAX_ATTEMPT_COUNT
        if attempt.error is None or is_final:
            state["status"] = "failed" if attempt.error else "delivered"
            session.delete(row)
        else:
            delay = context.settings.webhook_retry_seconds * _BACKOFF_FACTOR ** (len(attempts) - 1)
            now = session.execute(select(CurrentTime())).scalar_one()
            row.due_at, row.token = now + delay * random.uniform(1, 1 + _JITTER), None
            state |= {"status": "pending", "next_attempt_at": row.due_at}
        update_task(session, job, webhook=state)
