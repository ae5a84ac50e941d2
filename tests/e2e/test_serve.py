"""`loomsc serve` as a process: timeouts, restarts and termination."""

import signal

import pytest

from app import EXAMPLE
from benchmarks.harness.processes import has_exited, wait_until
from benchmarks.harness.service import ENDLESS_PARAMS, FAST_RECOVERY_SETTINGS, Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("serve")
    with Server(
        directory, **FAST_RECOVERY_SETTINGS | {"stall_seconds": 3, "max_job_seconds": 8}
    ) as server:
        yield server


def test_job_over_max_seconds_times_out_while_killed_api_restarts(api, server):
    job = api.submit(api.upload(EXAMPLE), **ENDLESS_PARAMS)
    server.find_child("api").kill()
    wait_until(lambda: server.find_log_events("Restarting an exited process"))
    server.wait_until_ready()
    with server.client() as api:
        job = api.wait_for_task(job)
    assert (job["status"], job["error"]["code"], job["attempts"]) == ("failed", "timed_out", 1)


def test_job_without_progress_fails_as_stalled(api, server):
    job = api.submit(server.block_reads(api.upload(EXAMPLE)))
    assert api.wait_for_task(job)["error"]["code"] == "stalled"


def test_worker_suspended_past_its_lease_loses_the_attempt(api, server):
    job = api.submit(api.upload(EXAMPLE), **ENDLESS_PARAMS)
    api.wait_for_training(job)
    pool_process = server.get_pool_process(job)
    pool_process.suspend()
    wait_until(lambda: api.refresh(job)["status"] == "queued")
    pool_process.resume()
    server.get_pool_process(job, attempt=2)
    assert api.post(job["links"]["cancel"]).json()["attempts"] == 2


def test_sigint_and_sigkill_stop_all_processes_and_keep_the_job(api, server):
    job = api.submit(api.upload(EXAMPLE), **ENDLESS_PARAMS)
    api.wait_for_training(job)
    with api.stream("GET", job["links"]["events"]):  # Must not delay the exit.
        descendants = server.list_descendants()
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(timeout=7) == 0
    wait_until(lambda: all(map(has_exited, descendants)), timeout=2)

    server.start().wait_until_ready()
    wait_until(lambda: server.find_log_events("Resuming from a checkpoint", job_id=job["id"]))
    with server.client() as api:
        assert api.refresh(job)["attempts"] == 1  # A graceful stop does not count.
    descendants = server.list_descendants()
    server.kill()
    wait_until(lambda: all(map(has_exited, descendants)), timeout=10)
