"""Routes of /v1/jobs/{job_id}/predict and /v1/predictions."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.callers import Caller, CurrentCaller
from app.db.models import Job, Prediction
from app.http import openapi
from app.http.caching import NOT_MODIFIED, respond_with_etag
from app.http.parameters import Wait
from app.http.polling import TaskPoller, wait_for_task
from app.http.query import validates_own_query
from app.http.responses import build_submission_response
from app.http.uploads import UploadSpec, receive_body
from app.jobs.dependencies import CurrentJob
from app.predictions import service
from app.predictions.samples import extract_samples
from app.predictions.schemas import PredictionView
from app.results.label_formats import DOWNLOAD_TYPES, LabelFormat
from app.results.labels import LabelSelection, build_labels_response
from app.results.schemas import Labels, Selection
from app.tasks.lifecycle import discard_if_failed
from app.tasks.queries import get_result_prefix
from loomsc_core.readers.schema import ReadOptions

router = APIRouter(prefix="/v1", tags=["predictions"])

_DOWNLOADS = openapi.describe_files(*DOWNLOAD_TYPES)
_DETAILS_DESCRIPTION = Selection.model_fields["details"].description
_UPLOAD_SPEC = UploadSpec(
    Prediction,
    ReadOptions.parse,
    source_fields=("samples", "dataset_id"),
    route_parameters=("wait", "format", "details"),
    extract=extract_samples,
)
_SAMPLES = {
    "type": "array",
    "minItems": 1,
    "items": {"type": ["array", "object", "string"]},
    "description": "Rows, images as nested lists, records that name the job's columns, or texts. "
    "A missing value is null.",
}
_JSON_REQUEST = openapi.describe_json(
    {"samples": _SAMPLES, **openapi.merge_properties(ReadOptions)},
    example={"samples": [[0.1, 0.7, 0.2], [0.9, 0.0, 0.1]]},
    oneOf=[{"required": ["samples"]}, {"required": ["dataset_id"]}],
)


@router.put("/jobs/{job_id}/predict", include_in_schema=False)  # `curl -T` sends PUT.
@router.post(
    "/jobs/{job_id}/predict",
    response_model=Labels,
    responses=_DOWNLOADS
    | {202: {"model": PredictionView, "description": "Still queued or running."}},
    openapi_extra=openapi.describe_upload(
        openapi.merge_properties(ReadOptions), json=_JSON_REQUEST
    ),
)
@validates_own_query
async def predict(
    request: Request,
    caller: CurrentCaller,
    job: CurrentJob,
    wait: Wait = 20,
    format: LabelFormat = "json",
    details: Annotated[bool, Query(description=_DETAILS_DESCRIPTION)] = False,
) -> Response:
    """Label new samples with the job's model. The prediction is stored only after a 202."""
    get_result_prefix(job)
    async with receive_body(request, caller, _UPLOAD_SPEC) as body:
        prediction = await run_in_threadpool(service.create_prediction, caller, job.id, body)
    prediction = await wait_for_task(request, caller, prediction, wait)
    if prediction.is_active:
        return build_submission_response(prediction, PredictionView, finished_status=200)
    selection = Selection(format=format, details=details)
    return await run_in_threadpool(_consume_prediction, caller, job, prediction, selection)


def _consume_prediction(
    caller: Caller, job: Job, prediction: Prediction, selection: Selection
) -> Response:
    discard_if_failed(caller.context, prediction)
    response = build_labels_response(caller.context, job, selection, prediction)
    delete_prediction(caller, prediction.id)
    return response


@router.get("/predictions/{prediction_id}", response_model=PredictionView, responses=NOT_MODIFIED)
async def get_prediction(
    request: Request, caller: CurrentCaller, prediction_id: str, wait: Wait = 0
) -> Response:
    """Return the prediction, waiting up to `wait` seconds for it to finish; 304 if unchanged."""
    return await TaskPoller(request, caller, Prediction, prediction_id).respond(
        PredictionView, timeout=wait
    )


@router.get(
    "/predictions/{prediction_id}/labels",
    response_model=Labels,
    responses=_DOWNLOADS | NOT_MODIFIED,
)
def get_predicted_labels(
    request: Request, caller: CurrentCaller, prediction_id: str, selection: LabelSelection
) -> Response:
    """Return the labels of a prediction that succeeded."""
    task = caller.get_task(Prediction, prediction_id)
    job = caller.get_task(Job, task.job_id)  # Its version covers the cluster names.
    build = partial(build_labels_response, caller.context, job, selection, task)
    return respond_with_etag(request, f"{task.version}-{job.version}", build)


@router.delete("/predictions/{prediction_id}", status_code=204)
def delete_prediction(caller: CurrentCaller, prediction_id: str) -> None:
    """Delete the prediction and its labels."""
    caller.delete_task(Prediction, prediction_id)
