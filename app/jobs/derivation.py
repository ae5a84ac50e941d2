"""The request handling of the routes that derive a job from one that succeeded."""

import time
from collections.abc import Callable
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.callers import Caller
from app.http import openapi
from app.http.polling import wait_for_task
from app.http.responses import build_submission_response
from app.http.uploads import receive_fields
from app.jobs.schemas import JobOptions, JobSource, JobView
from app.jobs.service import JobSubmission
from loomsc_core.params import Params


def describe_derivation(fields: openapi.Schema, *, example: openapi.Schema) -> dict[str, Any]:
    """Return the route decorator's arguments, for a JSON body with the properties `fields`."""
    properties = fields | openapi.merge_properties(JobOptions)
    return {
        "status_code": 202,
        "response_model": JobView,
        "responses": {200: {"model": JobView, "description": "The job has finished."}},
        "openapi_extra": openapi.describe_fields(properties, example=example),
    }


async def submit_derived_job(
    request: Request,
    caller: Caller,
    *,
    source: JobSource,
    parse_params: Callable[[dict[str, Any]], Params],
    wait: float,
    idempotency_key: str,
) -> Response:
    """Create a derived job, and respond as POST /v1/jobs does.

    The route must be decorated with `validates_own_query`, and must not read the body.

    Parameters
    ----------
    request : Request
        Has its fields in the query, or in a JSON or form body.
    caller : Caller
        The authenticated sender.
    source : JobSource
        The job to derive from, and how.
    parse_params : Callable[[dict[str, Any]], Params]
        Converts the fields, except those of `JobOptions`, to the new job's parameters, and raises
        for unknown or invalid ones. It runs in a thread, so it may read the source's result.
    wait : float
        The maximum wait in seconds.
    idempotency_key : str
        The Idempotency-Key header, or an empty string.

    Returns
    -------
    Response
        The job: 200 if it has finished, and otherwise 202.
    """
    deadline = time.monotonic() + wait
    body = await receive_fields(request)
    await body.set_idempotency_key(idempotency_key, scope=source.model_dump_json())
    options = JobOptions.pop_from(body.fields)
    fields = {name: value for name, value in body.fields.items() if value != ""}
    params = await run_in_threadpool(parse_params, fields)
    submission = JobSubmission(caller, params, body.idempotency, options)
    job = await run_in_threadpool(submission.create_derived_job, source)
    job = await wait_for_task(request, caller, job, deadline - time.monotonic())
    return build_submission_response(job, JobView, finished_status=200)
