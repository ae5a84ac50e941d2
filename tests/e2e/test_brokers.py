"""Job execution and recovery on each broker."""

import json
import time

import pytest

from app import EXAMPLE
from benchmarks.harness.backends import Redis, Sentinel, create_certificates
from benchmarks.harness.processes import has_exited, wait_until
from benchmarks.harness.service import ENDLESS_PARAMS, FAST_RECOVERY_SETTINGS, assert_problem
from benchmarks.harness.setups import start_single


@pytest.fixture(scope="module", params=["sqlite", "redis"])
def servers(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    with start_single(
        directory,
        on_redis=request.param == "redis",
        checkpoint_seconds=0.5,
        **FAST_RECOVERY_SETTINGS,
    ) as setup:
        yield setup.apis[0], setup.redis


@pytest.fixture(scope="module")
def server(servers):
    return servers[0]


@pytest.fixture
def dataset(api):
    """An uploaded dataset. Jobs that are still active after the test are cancelled."""
    yield api.upload(EXAMPLE)
    for job in api.fetch("/v1/jobs", status=["queued", "running"])["items"]:
        api.post(job["links"]["cancel"])


def test_uploaded_file_is_clustered_and_labeled(api):
    job = api.cluster(EXAMPLE, n_clusters=3, device="cpu")
    assert job["params"] == {"n_clusters": 3, "device": "cpu"}
    assert job["resolved"]["device"] == "cpu"
    assert (job["progress"], job["attempts"], job["error"]) == (1, 1, None)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert job["summary"]["cluster_sizes"] == [60, 60, 60]
    assert job["summary"]["scores"]["acc"] == 1
    assert api.fetch(job["links"]["labels"])["ids"][:2] == ["p001", "p002"]


def test_worker_on_sentinel_with_tls_runs_a_job(tmp_path):
    certificates = create_certificates(tmp_path)
    with (
        Redis(tmp_path / "redis", certificates=certificates) as master,
        Sentinel(tmp_path / "sentinel", master, certificates=certificates) as sentinel,
    ):
        url = f"{sentinel.url}&ssl_ca_certs={certificates / 'ca.pem'}"
        with (
            start_single(tmp_path, broker_url=url, light_concurrency=1) as setup,
            setup.client() as api,
        ):
            assert api.cluster(EXAMPLE, n_clusters=3)["summary"]["scores"]["acc"] == 1


def test_running_job_reports_progress_and_cancel_frees_its_worker(api, server, dataset):
    job = api.submit(dataset, **ENDLESS_PARAMS)
    next_job = api.submit(dataset, **ENDLESS_PARAMS)
    api.wait_for_training(job)
    with api.stream("GET", job["links"]["events"]) as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        events = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
        first, second = next(events), next(events)
        assert (first["status"], bool(first["stage"])) == ("running", True)
        assert first["progress"] <= second["progress"] < 1

        assert_problem(api.get(job["links"]["labels"]), 409, "not_finished")
        assert_problem(api.delete(dataset["links"]["self"]), 409, "dataset_in_use")
        assert api.refresh(next_job, wait=0.2)["status"] == "queued"
        assert api.upload(EXAMPLE)["status"] == "ready"  # Light work does not wait for training.

        pool_process, cancelled_at = server.get_pool_process(job), time.monotonic()
        assert api.post(job["links"]["cancel"]).json()["status"] == "cancelled"
        assert list(events)[-1]["status"] == "cancelled"
    assert server.get_pool_process(next_job) == pool_process
    assert time.monotonic() - cancelled_at < 5
    assert_problem(api.get(job["links"]["labels"]), 409, "no_result")
    assert not [path for path in server.list_stored_files() if job["id"] in path.parts]


def test_small_job_finishes_while_long_jobs_run_and_wait(api, dataset):
    api.wait_for_training(api.submit(dataset, **ENDLESS_PARAMS))
    queued_job = api.submit(dataset, **ENDLESS_PARAMS)
    small_job = api.wait_for_task(api.submit(dataset, n_clusters=3))
    assert (small_job["status"], small_job["queue_position"]) == ("succeeded", None)
    assert_problem(api.post(small_job["links"]["cancel"]), 409, "already_ended")
    queued_job = api.refresh(queued_job)
    assert queued_job["status"] == "queued"
    assert queued_job["estimated_start_at"] > small_job["finished_at"]
    wait_until(lambda: api.refresh(queued_job)["queue_position"] == 1)


def test_training_resumes_from_checkpoint_after_process_is_killed(api, server, dataset):
    job = api.submit(dataset, **ENDLESS_PARAMS)
    wait_until(lambda: [path for path in server.list_stored_files() if job["id"] in path.parts])
    time.sleep(0.2)  # The file is stored just before the job points to it.
    server.get_pool_process(job).kill()
    wait_until(lambda: server.find_log_events("Resuming from a checkpoint", job_id=job["id"]))
    job = api.refresh(job)
    assert (job["status"], job["attempts"]) == ("running", 2)

    server.get_pool_process(job, attempt=2).terminate()  # A graceful stop does not count.
    wait_until(lambda: len(server.find_log_events("Started", job_id=job["id"], attempt=2)) == 2, 30)


def test_worker_runs_jobs_after_idle_child_is_killed(api, server, dataset):
    server.get_pool_process(api.wait_for_task(api.submit(dataset, n_clusters=3))).kill()
    assert api.wait_for_task(api.submit(dataset, n_clusters=3))["status"] == "succeeded"


def test_cancel_replaces_process_blocked_in_system_call(api, server, dataset):
    job = api.submit(server.block_reads(api.upload(EXAMPLE)), n_clusters=3)
    pool_process = server.get_pool_process(job)
    api.post(job["links"]["cancel"])
    wait_until(lambda: has_exited(pool_process), timeout=5)
    # Both processes of the pool work again, each in its own role.
    api.wait_for_training(api.submit(dataset, **ENDLESS_PARAMS))
    assert api.wait_for_task(api.submit(dataset, n_clusters=3))["status"] == "succeeded"


@pytest.mark.parametrize("servers", ["redis"], indirect=True)
def test_job_accepted_during_redis_outage_runs_after_restart(api, servers, dataset):
    _, redis = servers
    redis.kill()
    assert assert_problem(api.get("/readyz"), 503, "unavailable")["detail"] == "Down: broker."
    job = api.submit(dataset, n_clusters=3)
    redis.start()
    assert api.wait_for_task(job)["status"] == "succeeded"
