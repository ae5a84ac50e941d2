"""Webhooks from an API in this process to a real receiver."""

import pytest
from sqlalchemy import select

from app.db.models import Task, WebhookDelivery
from app.errors import ServiceError
from app.jobs.webhook_urls import validate_webhook_url
from app.maintenance import reconcile_tasks
from app.settings import Settings
from app.tasks import leases
from app.tasks.lifecycle import finish_tasks
from app.webhooks.dispatcher import MAX_REQUESTS_PER_HOST
from app.webhooks.outbox import MAX_ATTEMPT_COUNT
from benchmarks.harness.processes import wait_until
from benchmarks.harness.service import assert_problem
from benchmarks.harness.webhooks import WEBHOOK_SECRET, WEBHOOK_SETTINGS, Receiver
from tests.app.factories import CPU, create_ready_dataset, submit_job


@pytest.fixture
def start_api(open_context, open_client):
    def start_api(**settings):
        context = open_context(**WEBHOOK_SETTINGS | settings)
        return context, open_client(context), create_ready_dataset(context, "default")

    return start_api


def cancel_new_job(client, dataset, url):
    job = submit_job(client, dataset, webhook_url=url).json()
    return client.post(job["links"]["cancel"]).json()


def wait_for_webhook(client, job, status):
    def get_webhook():
        webhook = client.get(job["links"]["self"]).json()["webhook"]
        return webhook if webhook and webhook["status"] == status else None

    return wait_until(get_webhook)


@pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
def test_webhook_is_retried_with_one_id_and_ignores_redirect_and_proxy(start_api, monkeypatch):
    with Receiver(500, 307) as receiver, Receiver() as proxy:
        for name in ("HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        context, client, dataset = start_api()
        job = submit_job(client, dataset, webhook_url=receiver.url, name="Wöchentlich").json()
        assert job["webhook"] is None
        leases.claim_task(context, CPU).succeed(timings={})
        etag = client.get(job["links"]["self"]).headers["etag"]
        attempts = wait_for_webhook(client, job, "delivered")["attempts"]
    assert [attempt["status_code"] for attempt in attempts] == [500, 307, 204]
    assert [bool(attempt["error"]) for attempt in attempts] == [True, True, False]
    assert receiver.messages == [receiver.messages[0]] * 3
    assert (receiver.messages[0].path, proxy.messages) == ("/hook", [])
    event = receiver.messages[0].event
    assert (event["type"], event["data"]["name"]) == ("job.succeeded", "Wöchentlich")
    assert client.get(job["links"]["self"], headers={"If-None-Match": etag}).status_code == 200
    assert context.database.fetch_all(select(WebhookDelivery)) == []


@pytest.mark.parametrize(("status", "attempt_count"), [(410, 1), (503, MAX_ATTEMPT_COUNT)])
def test_webhook_fails_after_status_410_or_last_attempt(start_api, status, attempt_count):
    _, client, dataset = start_api(webhook_retry_seconds=1e-9)
    with Receiver(*[status] * 20) as receiver:
        webhook = wait_for_webhook(client, cancel_new_job(client, dataset, receiver.url), "failed")
    assert len(webhook["attempts"]) == len(receiver.messages) == attempt_count
    assert webhook["next_attempt_at"] is None


def test_unresponsive_receiver_delays_no_other_receiver(start_api):
    _, client, dataset = start_api(webhook_timeout_seconds=120)
    with Receiver() as slow, Receiver() as fast:
        slow.is_responding.clear()
        for _ in range(MAX_REQUESTS_PER_HOST + 2):
            slow_job = cancel_new_job(client, dataset, slow.url)
        wait_for_webhook(client, cancel_new_job(client, dataset, fast.url), "delivered")
        assert wait_until(lambda: len(slow.messages) == MAX_REQUESTS_PER_HOST)
        slow.is_responding.set()
        wait_for_webhook(client, slow_job, "delivered")


def test_receiver_past_timeout_gets_a_scheduled_retry(start_api):
    _, client, dataset = start_api(webhook_timeout_seconds=0.2, webhook_retry_seconds=600)
    with Receiver() as receiver:
        receiver.is_responding.clear()
        link = cancel_new_job(client, dataset, receiver.url)["links"]["self"]
        [attempt] = wait_until(lambda: client.get(link).json()["webhook"]["attempts"])
    assert (attempt["status_code"], attempt["error"]) == (None, "No response within 0.2 s.")
    assert client.get(link).json()["webhook"]["next_attempt_at"] > attempt["started_at"]


def test_job_whose_worker_is_lost_sends_one_failure_event(start_api):
    context, client, dataset = start_api(max_attempts=1)
    with Receiver() as receiver:
        job = submit_job(client, dataset, webhook_url=receiver.url).json()
        lease = leases.claim_task(context, CPU)
        with context.database.transaction() as session:
            session.get(Task, job["id"]).lease_expires_at = 0
        reconcile_tasks(context)
        lease.succeed(timings={})
        wait_for_webhook(client, job, "delivered")
    [message] = receiver.messages
    assert (message.event["type"], message.event["data"]["error"]["code"]) == (
        "job.failed",
        "worker_lost",
    )


def test_host_removed_after_submission_gets_no_request(start_api, open_context):
    context, client, dataset = start_api(
        webhook_hosts="", reconcile_seconds=0.1, webhook_retry_seconds=600
    )
    with Receiver() as receiver:
        response = submit_job(client, dataset, webhook_url=receiver.url)
        assert_problem(response, 422, "webhook_not_allowed")
        job = submit_job(client, dataset).json()
        with context.database.transaction() as session:
            finish_tasks(
                context, session, Task.id == job["id"], status="cancelled", webhook_url=receiver.url
            )
        [attempt] = wait_until(
            lambda: client.get(job["links"]["self"]).json()["webhook"]["attempts"]
        )
    assert "LOOMSC_WEBHOOK_HOSTS" in attempt["error"]
    assert receiver.messages == []


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("http://LOCALHOST:8001/a?b=c", None),
        ("https://127.0.0.1/a", None),
        ("http://[::1]:9/", None),
        ("http://127.0.0.1/a", "webhook_not_allowed"),
        ("http://a.localhost/", "webhook_not_allowed"),
        ("http://localhost@127.0.0.1:8001/", "invalid_request"),
        ("ftp://localhost/", "invalid_request"),
        ("localhost/hook", "invalid_request"),
        ("http://localhost:99999/", "invalid_request"),
        ("http://localhost/\nHeader: x", "invalid_request"),
    ],
)
def test_webhook_url_must_match_an_allowed_host_and_port(url, code):
    settings = Settings(
        webhook_hosts="localhost, 127.0.0.1:443, [::1]", webhook_secret=WEBHOOK_SECRET
    )
    actual_code = None
    try:
        validate_webhook_url(settings, url)
    except ServiceError as error:
        actual_code = error.code
    assert actual_code == code


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"webhook_hosts": "localhost"}, "needs LOOMSC_WEBHOOK_SECRET"),
        ({"webhook_hosts": "*"}, "HOST or HOST:PORT"),
        ({"webhook_secret": "whsec_c2hvcnQ="}, "at least 16 bytes"),
        ({"webhook_secret": "a passphrase that is not Base64"}, "Base64"),
    ],
)
def test_unsafe_webhook_settings_are_rejected(settings, message):
    with pytest.raises(ValueError, match=message):
        Settings(**settings)
