import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.errors import Failure, ServiceError
from app.jobs import service as jobs
from app.maintenance import reconcile_tasks
from app.tasks import leases, workers
from tests.app.factories import (
    CPU,
    GIB,
    GPU,
    LIGHT,
    create_queued_job,
    create_ready_dataset,
    create_unread_dataset,
    finish_reading,
    make_caller,
    reload_task,
)

SHORT_SECONDS = 0.01
pytestmark = pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)


def expire_leases(context):
    time.sleep(3 * SHORT_SECONDS)
    reconcile_tasks(context)


def test_concurrent_workers_claim_each_job_once(context):
    dataset = create_ready_dataset(context)
    ids = [create_queued_job(context, dataset).id for _ in range(20)]

    def claim_all(_):
        return [lease.task.id for lease in iter(lambda: leases.claim_task(context, CPU), None)]

    with ThreadPoolExecutor(4) as pool:
        claimed = [job_id for job_ids in pool.map(claim_all, range(4)) for job_id in job_ids]
    assert sorted(claimed) == ids


def test_claims_alternate_between_owners(context):
    busy_dataset, other_dataset = (
        create_ready_dataset(context, "many"),
        create_ready_dataset(context, "few"),
    )
    for dataset in [busy_dataset] * 10 + [other_dataset] * 2:
        create_queued_job(context, dataset)
    owners = []
    for _ in range(5):
        lease = leases.claim_task(context, CPU)
        lease.succeed(timings={})
        owners.append(lease.task.owner)
        time.sleep(0.002)  # SQLite's clock counts milliseconds.
    assert owners == ["many", "few", "many", "few", "many"]


def test_stale_lease_cannot_write(open_context):
    context = open_context(lease_seconds=SHORT_SECONDS)
    job = create_queued_job(context, create_ready_dataset(context))
    stale_lease = leases.claim_task(context, CPU)
    expire_leases(context)
    current_lease = leases.claim_task(context, CPU)

    assert not stale_lease.renew()
    stale_lease.succeed(timings={})
    stale_lease.fail(Failure.from_error(MemoryError()))
    stale_lease.release()
    assert reload_task(context, job).status == "running"
    current_lease.succeed(timings={})
    assert (
        reload_task(context, job).result == current_lease.result_prefix != stale_lease.result_prefix
    )


def test_job_fails_as_worker_lost_after_max_attempts(open_context):
    context = open_context(lease_seconds=SHORT_SECONDS, max_attempts=3)
    job = create_queued_job(context, create_ready_dataset(context))
    while leases.claim_task(context, CPU):
        expire_leases(context)
    job = reload_task(context, job)
    assert (job.status, job.attempts, job.error["code"]) == ("failed", 3, "worker_lost")


def test_released_lease_does_not_count_as_attempt(context):
    job = create_queued_job(context, create_ready_dataset(context))
    lease = leases.claim_task(context, CPU)
    reconcile_tasks(context)
    assert lease.renew(stage="training")
    lease.release()
    job = reload_task(context, job)
    assert (job.status, job.attempts, job.stage) == ("queued", 0, None)


def test_cancelled_job_ignores_late_success(context):
    job = create_queued_job(context, create_ready_dataset(context))
    lease = leases.claim_task(context, CPU)
    jobs.cancel_job(make_caller(context, job.owner), job.id)
    lease.succeed(timings={})
    job = reload_task(context, job)
    assert (job.status, job.result) == ("cancelled", None)


def test_pending_jobs_are_validated_after_dataset_is_read(context):
    dataset = create_unread_dataset(context)
    valid_job, invalid_job = (create_queued_job(context, dataset, n_clusters=k) for k in (3, 500))
    assert leases.claim_task(context, CPU) is None
    finish_reading(context)
    reconcile_tasks(context)
    assert reload_task(context, invalid_job).error["code"] == "too_many_clusters"
    assert leases.claim_task(context, CPU).task.id == valid_job.id


def test_job_on_failed_dataset_inherits_its_error(context):
    job = create_queued_job(context, create_unread_dataset(context))
    leases.claim_task(context, LIGHT).fail(
        Failure(code="broken_file", message="Row 3.", status=422)
    )
    reconcile_tasks(context)
    assert reload_task(context, job).error["message"] == "Row 3."


def test_claims_respect_device_and_memory(context):
    small, large = (
        create_ready_dataset(context),
        create_ready_dataset(context, n_samples=20_000_000),
    )
    cuda_job, large_job = (
        create_queued_job(context, small, device="cuda"),
        create_queued_job(context, large, width=200),
    )
    assert 8 * GIB < large_job.memory_needed < 80 * GIB
    assert leases.claim_task(context, CPU) is None
    claimed = [leases.claim_task(context, GPU).task for _ in range(2)]
    assert [task.id for task in claimed] == [cuda_job.id, large_job.id]
    assert [GPU.select_device(task) for task in claimed] == ["cuda:0", "cuda:0"]


def test_unrunnable_job_is_rejected_with_required_memory(context):
    workers.record_heartbeat(context, worker_id="1", capacity=CPU)
    dataset = create_ready_dataset(context, n_samples=20_000_000)
    with pytest.raises(ServiceError, match="No worker has the device cuda; they have cpu"):
        create_queued_job(context, dataset, device="cuda")
    with pytest.raises(ServiceError, match=r"needs at least [\d,.]+ GiB.* is 8\.0 GiB"):
        create_queued_job(context, dataset, width=2000)


def test_unrunnable_job_accepted_before_first_heartbeat_fails(open_context):
    context = open_context(lease_seconds=SHORT_SECONDS)
    dataset = create_ready_dataset(context)
    unrunnable_job, runnable_job = (
        create_queued_job(context, dataset, device="cuda:1"),
        create_queued_job(context, dataset),
    )
    workers.record_heartbeat(context, worker_id="1", capacity=GPU)
    expire_leases(context)
    assert reload_task(context, unrunnable_job).error["code"] == "device_unavailable"
    assert reload_task(context, runnable_job).status == "queued"


def test_concurrent_submissions_respect_queue_quota(open_context):
    context = open_context(max_owner_queue=5)
    dataset = create_ready_dataset(context)
    with ThreadPoolExecutor(6) as pool:
        errors = [
            f.exception()
            for f in [pool.submit(create_queued_job, context, dataset) for _ in range(12)]
        ]
    assert [error.code for error in errors if error] == ["queue_full"] * 7
