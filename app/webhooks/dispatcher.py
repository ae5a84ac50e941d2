"""The loop in each API process that sends due webhooks concurrently."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from app.context import Context
from app.db.models import Job, WebhookDelivery
from app.errors import OUTAGE_ERRORS
from app.webhooks.delivery import send_webhook
from app.webhooks.outbox import claim_delivery, record_attempt

MAX_REQUESTS_PER_HOST = 16  # Per host, so that a slow receiver cannot delay another's webhooks.
_POLL_SECONDS = 0.25

logger = structlog.get_logger(__name__)


async def dispatch_webhooks(context: Context) -> None:
    """Claim and send webhooks until this coroutine is cancelled."""
    settings, request_counts = context.settings, Counter[str]()
    # Without allowed hosts, only rows from before a configuration change can be due.
    poll_seconds = _POLL_SECONDS if settings.webhook_hosts else settings.reconcile_seconds

    async def deliver(job: Job, delivery: WebhookDelivery) -> None:
        with _log_errors():
            attempt = await send_webhook(settings, job)
            await asyncio.to_thread(record_attempt, context, job, delivery, attempt)
            logger.info("Webhook attempted", job_id=job.id, error=attempt.error)
        request_counts[delivery.host] -= 1

    async with asyncio.TaskGroup() as tasks:
        while True:
            request_counts = +request_counts  # Drops the hosts without requests.
            hosts = [host for host, n in request_counts.items() if n >= MAX_REQUESTS_PER_HOST]
            claim = None
            with _log_errors():
                claim = await asyncio.to_thread(claim_delivery, context, excluded_hosts=hosts)
            if claim is None:
                await asyncio.sleep(poll_seconds)
            else:
                request_counts[claim[1].host] += 1
                tasks.create_task(deliver(*claim))


@contextmanager
def _log_errors() -> Iterator[None]:
    """Keep the loop running. An attempt that was not recorded is repeated after its claim."""
    try:
        yield
    except OUTAGE_ERRORS:  # The maintenance loop logs outages.
        pass
    except Exception:
        logger.exception("Webhook delivery failed")
