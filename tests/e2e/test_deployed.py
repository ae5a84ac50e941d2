"""Faults of a distributed deployment: the loss of a worker machine or a backing server."""

import signal
import time

import pytest

from app import EXAMPLE
from app.queue.broker import Broker, make_celery
from app.settings import Settings
from benchmarks.harness.processes import wait_until
from benchmarks.harness.service import ENDLESS_PARAMS, FAST_RECOVERY_SETTINGS, assert_problem
from benchmarks.harness.setups import start_deployed


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    directory = tmp_path_factory.mktemp("deployed")
    with start_deployed(
        directory, checkpoint_seconds=0.5, max_attempts=2, **FAST_RECOVERY_SETTINGS
    ) as setup:
        yield setup


@pytest.fixture(scope="module")
def server(setup):
    return setup


@pytest.fixture(scope="module")
def dataset(api):
    return api.upload(EXAMPLE)


def test_job_longer_than_visibility_timeout_runs_once(setup, api, dataset):
    job = api.submit(dataset, **ENDLESS_PARAMS)
    api.wait_for_training(job)
    settings = Settings(
        broker_url=setup.redis.url, lease_seconds=FAST_RECOVERY_SETTINGS["lease_seconds"]
    )
    with make_celery(settings) as celery, celery.connection_for_read() as connection:
        channel = connection.default_channel
        time.sleep(channel.visibility_timeout + 1)
        assert channel.client.hlen(channel.unacked_key) == 0  # Nothing can be redelivered.
    broker = Broker(settings)
    broker.wake("train", job["id"], times=3)  # Duplicate messages have no effect.
    broker.close()
    assert api.wait_for_task(api.submit(dataset, n_clusters=3))["status"] == "succeeded"
    assert api.post(job["links"]["cancel"]).json()["attempts"] == 1
    assert len(setup.find_log_events("Started", job_id=job["id"])) == 1


def test_job_that_kills_every_worker_fails_as_worker_lost(setup, api, dataset):
    job = api.submit(dataset, **ENDLESS_PARAMS)
    for attempt in (1, 2):
        setup.get_worker(job, attempt).get_pool_process(job, attempt).kill()
    job = api.wait_for_task(job)
    assert (job["status"], job["attempts"], job["error"]["code"]) == ("failed", 2, "worker_lost")
    assert api.wait_for_task(api.submit(dataset, n_clusters=3))["status"] == "succeeded"


def test_readyz_lists_unavailable_servers_and_jobs_resume_after_outage(setup, api, dataset):
    def get_readiness_detail():
        return api.get("/readyz").json().get("detail")

    setup.redis.process.send_signal(signal.SIGSTOP)
    job = api.submit(dataset, n_clusters=3)
    setup.postgres.kill_all()
    setup.s3.process.send_signal(signal.SIGSTOP)
    assert get_readiness_detail() == "Down: database, broker, storage."
    assert "database" in assert_problem(api.get(job["links"]["self"]), 503, "unavailable")["detail"]
    assert "loomsc_database_up 0" in api.get("/metrics").text

    setup.postgres.start().wait_until_ready()
    for server in (setup.redis, setup.s3):
        server.process.send_signal(signal.SIGCONT)
    assert api.wait_for_task(job)["status"] == "succeeded"
    wait_until(lambda: get_readiness_detail() is None)


def test_training_resumes_on_other_worker_after_machine_failure(setup, api, dataset):
    job = api.submit(dataset, **ENDLESS_PARAMS)
    api.wait_for_training(job)
    killed_worker = setup.get_worker(job)
    [other_worker] = set(setup.workers) - {killed_worker}
    wait_until(lambda: job["id"] in setup.list_stored_task_ids())
    time.sleep(1.5)  # The file is stored just before the job points to it.
    killed_worker.kill_all()
    wait_until(lambda: other_worker.find_log_events("Resuming from a checkpoint", job_id=job["id"]))
    assert api.post(job["links"]["cancel"]).json()["attempts"] == 2
