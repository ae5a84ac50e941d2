"""Create tasks and advance them directly, in place of a worker."""

from app.auth.callers import Caller
from app.datasets.service import create_dataset
from app.db.models import Task
from app.http.uploads import RequestBody
from app.jobs.service import JobSubmission
from app.settings import ApiKey
from app.tasks import leases
from app.tasks.workers import WorkerCapacity
from benchmarks.harness.samples import make_plane_samples
from loomsc_core import validation
from loomsc_core.params import Params
from loomsc_core.readers.schema import ReadOptions

GIB = 2**30
LIGHT, CPU = WorkerCapacity("light", {"cpu": 8 * GIB}), WorkerCapacity("train", {"cpu": 8 * GIB})
GPU = WorkerCapacity("train", {"cpu": 8 * GIB, "cuda:0": 80 * GIB})


def create_unread_dataset(context, owner="a"):
    with context.storage.scratch_directory() as directory:
        (directory / "file").write_bytes(b"1,2\n3,4\n")
        body = RequestBody(file=directory / "file")
        return create_dataset(make_caller(context, owner), body, ReadOptions())


def finish_reading(context, **overrides):
    statistics = validation.compute_statistics(make_plane_samples()[0]).model_dump() | overrides
    leases.claim_task(context, LIGHT).succeed(timings={}, statistics=statistics)


def create_ready_dataset(context, owner="a", **overrides):
    dataset = create_unread_dataset(context, owner)
    finish_reading(context, **overrides)
    return dataset


def create_queued_job(context, dataset, **params):
    submission = JobSubmission(make_caller(context, dataset.owner), Params(**params))
    return submission.create_job(dataset.id)


def submit_job(client, dataset, **fields):
    return client.post("/v1/jobs", json={"dataset_id": dataset.id, **fields})


def make_caller(context, owner):
    return Caller(context, ApiKey(owner=owner, secret="key", read_only=False))


def reload_task(context, task):
    with context.database.transaction() as session:
        return session.get(Task, task.id)
