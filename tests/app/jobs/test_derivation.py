import pytest

from app.db.models import Dataset, Job
from app.errors import ServiceError
from app.jobs.schemas import JobOptions, JobSource, JobView
from app.jobs.service import JobSubmission
from app.tasks import leases
from loomsc_core.params import Params
from tests.app.factories import CPU, LIGHT, create_queued_job, create_ready_dataset, make_caller

pytestmark = pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def finished_job(context):
    job = create_queued_job(context, create_ready_dataset(context))
    leases.claim_task(context, CPU).succeed(timings={})
    return job


def make_submission(context, owner="a", **options):
    return JobSubmission(make_caller(context, owner), Params(), options=JobOptions(**options))


def get_error_code(function, *arguments):
    with pytest.raises(ServiceError) as raised:
        function(*arguments)
    return raised.value.code


def test_deleted_dataset_allows_recut_and_rejects_split(context, finished_job):
    make_caller(context, "a").delete_task(Dataset, finished_job.dataset_id)
    derive = make_submission(context, name="Coarse").create_derived_job
    view = JobView.model_validate(derive(JobSource(kind="recut", job_id=finished_job.id)))
    assert view.model_dump()["source"] == {"kind": "recut", "job_id": finished_job.id}
    assert (leases.claim_task(context, LIGHT).task.id, view.name) == (view.id, "Coarse")
    split = JobSource(kind="split", job_id=finished_job.id, label=0)
    assert get_error_code(derive, split) == "dataset_deleted"


@pytest.mark.parametrize("role", ["source", "reference"])
def test_job_needed_by_unfinished_job_cannot_be_deleted(context, finished_job, role):
    if role == "source":
        source = JobSource(kind="split", job_id=finished_job.id, label=0)
        make_submission(context).create_derived_job(source)
    else:
        submission = make_submission(context, reference_job_id=finished_job.id)
        submission.create_job(finished_job.dataset_id)
    delete_task = make_caller(context, "a").delete_task
    assert get_error_code(delete_task, Job, finished_job.id) == "job_in_use"
    leases.claim_task(context, CPU).succeed(timings={})
    delete_task(Job, finished_job.id)


def test_unfinished_or_foreign_reference_is_rejected(context, finished_job):
    dataset = create_ready_dataset(context, "b")
    queued_job = create_queued_job(context, dataset)
    for job, code in [(finished_job, "not_found"), (queued_job, "not_finished")]:
        submission = make_submission(context, "b", reference_job_id=job.id)
        assert get_error_code(submission.create_job, dataset.id) == code
