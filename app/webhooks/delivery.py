"""Signing and sending one webhook request."""

import asyncio
import ssl
from datetime import UTC, datetime
from functools import cache

import httpx
import orjson
from standardwebhooks import Webhook

from app.db.models import Job
from app.errors import ServiceError
from app.jobs.schemas import JobView, WebhookAttempt
from app.jobs.webhook_urls import validate_webhook_url
from app.settings import Settings


async def send_webhook(settings: Settings, job: Job) -> WebhookAttempt:
    """Send one signed POST that reports the end of a job.

    Parameters
    ----------
    settings : Settings
        The service's settings.
    job : Job
        A finished job with a `webhook_url`.

    Returns
    -------
    WebhookAttempt
        The outcome. Its `error` contains nothing of the response but the status code.
    """
    started_at, status_code, error = datetime.now(UTC), None, None
    try:
        url = validate_webhook_url(settings, job.webhook_url or "")
        # One deadline for the whole exchange: httpx's timeouts restart with each received byte.
        async with asyncio.timeout(settings.webhook_timeout_seconds):
            status_code = await _post_event(settings, url, job, started_at)
    except ServiceError as rejection:
        error = rejection.message
    except TimeoutError:
        error = f"No response within {settings.webhook_timeout_seconds:g} s."
    except httpx.HTTPError as failure:
        error = f"The request failed with {type(failure).__name__}."
    if status_code is not None and not httpx.codes.is_success(status_code):
        error = f"The receiver returned status {status_code}."
        error += " Redirects are not followed." if httpx.codes.is_redirect(status_code) else ""
    return WebhookAttempt(started_at=started_at, status_code=status_code, error=error)


async def _post_event(settings: Settings, url: httpx.URL, job: Job, sent_at: datetime) -> int:
    assert settings.webhook_secret is not None  # `webhook_hosts` requires it.
    data = JobView.model_validate(job).model_dump(mode="json", exclude={"webhook"})
    event = {"type": f"job.{job.status}", "timestamp": data["finished_at"], "data": data}
    content, message_id = orjson.dumps(event), f"msg_{job.id}"
    signer = Webhook(settings.webhook_secret.get_secret_value())
    headers = {
        "content-type": "application/json",
        "user-agent": "LoomSC",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(sent_at.timestamp())),
        "webhook-signature": signer.sign(message_id, sent_at, content),
    }
    # A bare transport follows no redirect, keeps no cookie and ignores the proxy variables.
    async with httpx.AsyncHTTPTransport(verify=_get_tls_context()) as transport:
        request = httpx.Request("POST", url, content=content, headers=headers)
        return (await transport.handle_async_request(request)).status_code


@cache
def _get_tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()  # The system's CAs, or those in SSL_CERT_FILE.
