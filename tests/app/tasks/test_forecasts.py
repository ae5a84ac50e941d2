import time
from dataclasses import replace

import pytest

from app.tasks import leases, workers
from app.tasks.forecasts import refresh_forecasts
from benchmarks.harness.service import ENDLESS_PARAMS
from tests.app.factories import (
    CPU,
    GPU,
    create_queued_job,
    create_ready_dataset,
    create_unread_dataset,
    reload_task,
)

pytestmark = pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)


def test_small_job_process_skips_long_jobs_and_uses_the_gpu(context):
    dataset, capacity = create_ready_dataset(context), replace(GPU, max_seconds=20)
    create_queued_job(context, dataset, **ENDLESS_PARAMS)
    create_queued_job(context, create_ready_dataset(context, n_samples=5_000_000))
    small_job = create_queued_job(context, dataset, device="cuda")
    task = leases.claim_task(context, capacity).task
    assert (task.id, capacity.select_device(task)) == (small_job.id, "cuda:0")
    assert leases.claim_task(context, capacity) is None


def test_positions_equal_the_order_of_claims(context):
    workers.record_heartbeat(context, worker_id="1", capacity=CPU)
    datasets = {owner: create_ready_dataset(context, owner) for owner in "abc"}
    jobs = [create_queued_job(context, datasets[owner]) for owner in "aaabbc"]
    assert [job.queue_position for job in jobs] == [1, 2, 3, 2, 4, 3]
    refresh_forecasts(context)
    jobs = sorted((reload_task(context, job) for job in jobs), key=lambda job: job.queue_position)
    for job in jobs:
        lease = leases.claim_task(context, CPU, "1")
        assert (lease.task.id, lease.task.queue_position) == (job.id, None)
        lease.succeed(timings={})
        time.sleep(0.002)  # SQLite's clock counts milliseconds.


def test_estimated_start_follows_running_job_and_changes_version_only_with_it(context):
    workers.record_heartbeat(context, worker_id="1", capacity=CPU)
    workers.record_heartbeat(context, worker_id="2", capacity=replace(CPU, max_seconds=20))
    dataset = create_ready_dataset(context)
    _, long_job = (create_queued_job(context, dataset, **ENDLESS_PARAMS) for _ in range(2))
    small_job = create_queued_job(context, dataset)
    lease = leases.claim_task(context, CPU, "1")

    def refresh_job(eta_seconds):
        lease.renew(eta_seconds=eta_seconds)
        refresh_forecasts(context)
        return reload_task(context, long_job)

    first, unchanged, changed = refresh_job(1000), refresh_job(1020), refresh_job(300)
    assert first.estimated_start_at - first.created_at == pytest.approx(1000, abs=20)
    assert changed.estimated_start_at - first.created_at == pytest.approx(300, abs=20)
    assert first.version == unchanged.version < changed.version
    assert (reload_task(context, small_job).queue_position, changed.queue_position) == (1, 2)


def test_job_on_unread_dataset_has_position_without_estimate(context):
    workers.record_heartbeat(context, worker_id="1", capacity=CPU)
    job = create_queued_job(context, create_unread_dataset(context))
    assert (job.queue_position, job.estimated_start_at) == (1, None)
