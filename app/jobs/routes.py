"""Routes of /v1/jobs."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent
from sqlalchemy import select

from app.auth.callers import Caller, CurrentCaller
from app.datasets.ingestion import ingest_upload
from app.datasets.service import create_dataset
from app.db.models import ID_PATTERN, Dataset, Job, Status
from app.errors import OUTAGE_ERRORS, ServiceError
from app.http import openapi
from app.http.caching import NOT_MODIFIED, respond_with_etag
from app.http.filters import NameFilter, SearchFilter, TagFilter, build_filters
from app.http.metadata import UPDATE_REQUEST, update_metadata
from app.http.pagination import Cursor, Page, PageSize, respond_with_page
from app.http.parameters import IdempotencyKey, Wait
from app.http.polling import TaskPoller, wait_for_task
from app.http.query import validates_own_query
from app.http.responses import JsonResponse, build_submission_response
from app.http.uploads import RequestBody, UploadSpec, receive_body
from app.jobs import service
from app.jobs.dependencies import CurrentJob
from app.jobs.schemas import Convergence, JobOptions, JobView
from loomsc_core.errors import LoomError
from loomsc_core.params import Params
from loomsc_core.readers.schema import ReadOptions

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

_UPLOAD_SPEC = UploadSpec(Job, service.parse_fields, source_fields=("dataset_id",))
_EXAMPLE = {"dataset_id": "0657a1c3e9b2d04f8e1a7c55", "n_clusters": 40}
_JSON_REQUEST = openapi.describe_json(
    openapi.merge_properties(Params, JobOptions), example=_EXAMPLE, required=["dataset_id"]
)


@router.get("/{job_id}", response_model=JobView, responses=NOT_MODIFIED)
async def get_job(request: Request, caller: CurrentCaller, job_id: str, wait: Wait = 0) -> Response:
    """Return the job, waiting up to `wait` seconds for it to finish; 304 if its ETag matches."""
    return await TaskPoller(request, caller, Job, job_id).respond(JobView, timeout=wait)


@router.put("", include_in_schema=False)  # `curl -T` sends PUT.
@router.post(
    "",
    status_code=202,
    response_model=JobView,
    responses={200: {"model": JobView, "description": "The job has finished."}},
    openapi_extra=openapi.describe_upload(
        openapi.merge_properties(Params, JobOptions, ReadOptions), json=_JSON_REQUEST
    ),
)
@validates_own_query
async def create_job(
    request: Request, caller: CurrentCaller, wait: Wait = 0, idempotency_key: IdempotencyKey = ""
) -> Response:
    """Cluster an uploaded file or an existing dataset, waiting up to `wait` seconds."""
    async with receive_body(request, caller, _UPLOAD_SPEC) as body:
        deadline = time.monotonic() + wait
        await body.set_idempotency_key(idempotency_key)
        job = await _submit_job(request, caller, body, wait)
    job = await wait_for_task(request, caller, job, deadline - time.monotonic())
    return build_submission_response(job, JobView, finished_status=200)


async def _submit_job(request: Request, caller: Caller, body: RequestBody, wait: float) -> Job:
    """Create the job, and first its dataset if `body` has a file."""
    dataset_id = body.pop_text("dataset_id")
    params, job_options, options = service.parse_fields(body.fields, has_file=body.file is not None)
    if (dataset_id is None) == (body.file is None):
        cause = "Both were sent" if dataset_id else "The file is missing or empty"
        message = f"{cause}. Send either a file or a dataset_id."
        raise ServiceError("invalid_request", message, "dataset_id" if dataset_id else "file")
    submission = service.JobSubmission(caller, params, body.idempotency, job_options)
    if dataset_id:
        return await run_in_threadpool(submission.create_job, dataset_id)
    if job := await run_in_threadpool(submission.precheck):
        return job
    timeout = max(wait, caller.context.settings.read_wait_seconds)
    body.idempotency = None  # The key identifies the job, not its dataset.
    dataset = await ingest_upload(
        request, caller, partial(create_dataset, caller, body, options), timeout
    )
    try:
        job = await run_in_threadpool(submission.create_job, dataset.id)
        return job
    finally:
        if job is None or job.dataset_id != dataset.id:  # Rejected, or a retry committed first.
            with suppress(LoomError):
                await run_in_threadpool(caller.delete_task, Dataset, dataset.id)


@router.get("", response_model=Page[JobView], responses=NOT_MODIFIED)
def list_jobs(
    request: Request,
    caller: CurrentCaller,
    status: Annotated[list[Status], Query(default_factory=list)],
    tag: TagFilter,
    name: NameFilter = "",
    search: SearchFilter = "",
    dataset_id: Annotated[str, Query(pattern=f"^$|{ID_PATTERN}")] = "",
    cursor: Cursor = "",
    limit: PageSize = 50,
) -> Response:
    """List the caller's jobs, newest first."""
    filters = build_filters(name=name, tags=tag, search=search)
    filters += [Job.dataset_id == dataset_id] if dataset_id else []
    query = select(Job).where(*filters, *([Job.status.in_(status)] if status else []))
    return respond_with_page(request, caller, query, Page[JobView], cursor, limit)


@router.patch("/{job_id}", openapi_extra=UPDATE_REQUEST)
async def update_job(request: Request, caller: CurrentCaller, job_id: str) -> JobView:
    """Change the job's name or replace its tags. A field that is not sent keeps its value."""
    return JobView.model_validate(await update_metadata(request, caller, Job, job_id))


@router.delete("/{job_id}", status_code=204)
def delete_job(caller: CurrentCaller, job_id: str) -> None:
    """Stop the job if it is running, and delete it with its results and predictions."""
    caller.delete_task(Job, job_id)


@router.post("/{job_id}/cancel")
def cancel_job(caller: CurrentCaller, job_id: str) -> JobView:
    """Cancel a queued or running job; 409 if it has already succeeded or failed."""
    return JobView.model_validate(service.cancel_job(caller, job_id))


@router.get("/{job_id}/events", response_class=EventSourceResponse)
async def follow_job(
    request: Request, caller: CurrentCaller, job: CurrentJob
) -> AsyncIterator[ServerSentEvent]:
    """Stream the job as JSON at each change, until it finishes or the server shuts down."""
    poller, sent_version = TaskPoller(request, caller, Job, job.id), None
    # The job was deleted, or EventSource will reconnect.
    with suppress(ServiceError, *OUTAGE_ERRORS):
        async for version in poller.watch_versions():
            if version != sent_version:
                sent_version = version
                yield ServerSentEvent(raw_data=await poller.serialize(JobView, version))


@router.get("/{job_id}/convergence", response_model=Convergence, responses=NOT_MODIFIED)
def get_convergence(request: Request, caller: CurrentCaller, job: CurrentJob) -> Response:
    """Return the training curves and heat maps, also while the job is running."""

    def build() -> Response:
        return JsonResponse(service.load_convergence(caller.context, job=job).model_dump_json())

    return respond_with_etag(request, job.version, build)
