"""Routes that rename a cluster, or derive a new job from a result."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.callers import CurrentCaller
from app.errors import ServiceError
from app.http import openapi
from app.http.metadata import Metadata
from app.http.parameters import IdempotencyKey, Wait
from app.http.query import validates_own_query
from app.http.uploads import receive_fields
from app.jobs.derivation import describe_derivation, submit_derived_job
from app.jobs.schemas import JobSource
from app.results.dependencies import ResultRequest
from app.results.derivation import parse_recut_params, parse_split_params
from app.results.schemas import ClusterView
from app.results.service import rename_cluster
from loomsc_core.params import Params

router = APIRouter()

Label = Annotated[int, Path(description="The cluster's number.")]
_NAME_FIELD = {"name": openapi.merge_properties(Metadata)["name"]}
_COUNT_FIELD = {"n_clusters": {"type": "integer", "minimum": 1}}


@router.patch(
    "/clusters/{label}",
    openapi_extra=openapi.describe_fields(_NAME_FIELD, example={"name": "Large businesses"}),
)
async def update_cluster(
    request: Request, caller: CurrentCaller, job_id: str, label: Label
) -> ClusterView:
    """Rename a cluster. A null or empty `name` restores the generated name."""
    fields = (await receive_fields(request)).fields
    if fields.keys() != {"name"}:
        message = 'Send the field name and no other, as in {"name": "Large businesses"}.'
        raise ServiceError("invalid_request", message, "name")
    name = Metadata.parse(fields).name
    return await run_in_threadpool(rename_cluster, caller, job_id, label=label, name=name)


@router.post("/recut", **describe_derivation(_COUNT_FIELD, example={"n_clusters": 4}))
@validates_own_query
async def recut_job(
    result: ResultRequest, wait: Wait = 0, idempotency_key: IdempotencyKey = ""
) -> Response:
    """Create a job at another level of this job's hierarchy, without refitting."""
    return await submit_derived_job(
        result.request,
        result.caller,
        source=JobSource(kind="recut", job_id=result.job.id),
        parse_params=lambda fields: parse_recut_params(result.job, result.files, fields),
        wait=wait,
        idempotency_key=idempotency_key,
    )


@router.post(
    "/clusters/{label}/split",
    **describe_derivation(openapi.merge_properties(Params), example={"n_clusters": 2}),
)
@validates_own_query
async def split_cluster(
    result: ResultRequest, label: Label, wait: Wait = 0, idempotency_key: IdempotencyKey = ""
) -> Response:
    """Create a job on the members of one cluster."""

    def parse_params(fields: dict[str, Any]) -> Params:
        params = parse_split_params(result.job, result.files, label, fields)
        result.get_dataset()
        return params

    return await submit_derived_job(
        result.request,
        result.caller,
        source=JobSource(kind="split", job_id=result.job.id, label=label),
        parse_params=parse_params,
        wait=wait,
        idempotency_key=idempotency_key,
    )
