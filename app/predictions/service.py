"""Creating predictions."""

from contextlib import nullcontext

from app.auth.callers import Caller
from app.context import Context
from app.datasets.service import get_dataset_prefix
from app.db.models import Dataset, Job, Prediction, generate_id
from app.errors import ServiceError
from app.http.uploads import RequestBody
from app.predictions.samples import ARRAY_OPTION, CELLS_OPTION, SamplesFile, extract_samples
from app.tasks.lifecycle import add_task, store_upload
from app.tasks.queries import find_task, get_result_prefix
from loomsc_core.errors import InputError
from loomsc_core.readers.schema import Layout, ReadOptions


def create_prediction(caller: Caller, job_id: str, body: RequestBody) -> Prediction:
    """Store the request's samples and queue a prediction.

    Parameters
    ----------
    caller : Caller
        The authenticated sender.
    job_id : str
        One of the caller's jobs that succeeded.
    body : RequestBody
        Has exactly one of `samples`, `dataset_id` and a file.

    Returns
    -------
    Prediction
        The queued prediction.
    """
    with caller.context.storage.scratch_directory() as scratch:
        extract_samples(body.fields, scratch)  # For a JSON body sent without its Content-Type.
        prediction = _add_prediction(caller.context, caller.owner, job_id, body)
    caller.context.broker.wake("light", prediction.id)
    return prediction


def _add_prediction(context: Context, owner: str, job_id: str, body: RequestBody) -> Prediction:
    dataset_id = body.pop_text("dataset_id")
    samples: SamplesFile | None = body.fields.pop("samples", None)
    options = ReadOptions.parse(body.fields).model_dump(exclude_none=True)
    if sum(source is not None for source in (dataset_id, samples, body.file)) != 1:
        message = "Send one of: samples as JSON, a file, or a dataset_id."
        raise ServiceError("invalid_request", message, "samples")
    prediction = Prediction(
        id=generate_id(),
        owner=owner,
        queue="light",
        memory_needed=0,
        job_id=job_id,
        dataset_id=dataset_id,
        filename=body.filename,
        options=options,
    )
    if samples and samples.kind == "array":
        prediction.options = options | {ARRAY_OPTION: True}
    elif samples:
        prediction.filename = "samples.json"  # The readers match record keys with column names.
        prediction.options = options | ({CELLS_OPTION: True} if samples.kind == "cells" else {})
    path = samples.path if samples else body.file
    upload = store_upload(context, prediction, path) if path else nullcontext()
    with upload, context.database.transaction(lock=owner) as session:
        job = find_task(session, Job, owner=owner, task_id=job_id)
        get_result_prefix(job)
        if samples and samples.first_null_index is not None:
            _check_null_allowed(job, options.get("missing"), samples.first_null_index)
        if dataset_id:
            get_dataset_prefix(find_task(session, Dataset, owner=owner, task_id=dataset_id))
        add_task(context, session, prediction)
    return prediction


def _check_null_allowed(job: Job, missing: str | None, sample_index: int) -> None:
    """As for a file, `missing` defaults to the option that the job's dataset was read with."""
    if (missing or Layout.model_validate(job.layout).missing) in (None, "error"):
        message = f"samples[{sample_index}] holds null. Pass missing=auto to leave it to the model."
        raise InputError("missing_value", message, "samples")
