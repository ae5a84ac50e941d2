"""Creating datasets, and checking access to their samples."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from sqlalchemy.orm import Session

from app.auth.callers import Caller
from app.datasets.import_policy import ImportPolicy
from app.datasets.schemas import DatasetOptions
from app.db.models import Dataset, generate_id
from app.errors import ServiceError
from app.http.uploads import RequestBody, sanitize_filename
from app.tasks.idempotency import find_replayed_task
from app.tasks.lifecycle import add_task, store_upload
from app.uploads.service import find_upload
from loomsc_core.readers.schema import ReadOptions

SOURCE_FIELDS = ("url", "upload_id")
_NO_OPTIONS = DatasetOptions()


def parse_fields(fields: Mapping[str, Any]) -> tuple[ReadOptions, DatasetOptions]:
    """Split a request's fields into read options and the dataset's own, and validate both."""
    values = dict(fields)
    dataset_options = DatasetOptions.pop_from(values)
    return ReadOptions.parse(values), dataset_options


def is_source_request(fields: Mapping[str, Any]) -> bool:
    """Return whether a JSON object names a source, as opposed to being a data file.

    A data file that has a `url` string also has its samples under a key that is no option.
    """
    known_names = ReadOptions.model_fields.keys() | DatasetOptions.model_fields.keys()
    has_samples = any(isinstance(fields[name], list | dict) for name in fields.keys() - known_names)
    return not has_samples and any(isinstance(fields.get(name), str) for name in SOURCE_FIELDS)


def create_dataset(
    caller: Caller,
    body: RequestBody,
    options: ReadOptions,
    dataset_options: DatasetOptions = _NO_OPTIONS,
) -> Dataset:
    """Queue the task that reads a file, an import or a resumable upload.

    Parameters
    ----------
    caller : Caller
        The authenticated sender.
    body : RequestBody
        The received request body. Its file is stored.
    options : ReadOptions
        How to read the file.
    dataset_options : DatasetOptions, optional
        The name and tags, and the source if `body` has no file.

    Returns
    -------
    Dataset
        The new dataset, or the existing one if `body` replays an idempotency key.

    Raises
    ------
    ServiceError
        If there is not exactly one allowed source, or a quota is exceeded.
    """
    context, owner, idempotency = caller.context, caller.owner, body.idempotency
    _check_one_source(body, dataset_options)
    with context.database.transaction() as session:
        if existing := find_replayed_task(session, Dataset, owner=owner, idempotency=idempotency):
            return existing
    dataset = Dataset(
        id=generate_id(),
        owner=owner,
        queue="light",
        memory_needed=0,
        filename=body.filename,
        options=options.model_dump(exclude_none=True),
        idempotency_key=idempotency.key if idempotency else None,
        fingerprint=idempotency.fingerprint if idempotency else None,
        **dataset_options.model_dump(),
    )
    if dataset.url:
        location = ImportPolicy(context).parse_url(dataset.url)
        dataset.filename = dataset.filename or sanitize_filename(location.path.name)
    upload = store_upload(context, dataset, body.file) if body.file else nullcontext()
    with upload, context.database.transaction(lock=owner) as session:
        existing = find_replayed_task(session, Dataset, owner=owner, idempotency=idempotency)
        if existing is None:
            if dataset.upload_id:
                _attach_upload(session, dataset, dataset.upload_id)
            add_task(context, session, dataset)
    if existing:  # A concurrent request with the same key committed first.
        context.storage.delete(dataset.id)
        return existing
    context.broker.wake("light", dataset.id)
    return dataset


def _check_one_source(body: RequestBody, dataset_options: DatasetOptions) -> None:
    source_count = sum(map(bool, (body.file, dataset_options.url, dataset_options.upload_id)))
    if source_count == 0:
        message = "The file is missing or empty. Send it as the form field 'file', or as the body."
        raise ServiceError("invalid_request", message, "file")
    if source_count > 1:
        raise ServiceError("invalid_request", "Send only one of: a file, url, upload_id.", "file")


def _attach_upload(session: Session, dataset: Dataset, upload_id: str) -> None:
    upload = find_upload(session, owner=dataset.owner, upload_id=upload_id)
    if upload.offset < upload.length:
        message = f"The upload has {upload.offset:,} of its {upload.length:,} bytes. Send the rest."
        raise ServiceError("upload_incomplete", message, "upload_id")
    dataset.filename = dataset.filename or upload.filename


def get_dataset_prefix(dataset: Dataset) -> str:
    """Return the storage prefix of the dataset's samples, or raise `dataset_not_ready`."""
    if dataset.result is None:
        state = f"failed: {dataset.error['message']}" if dataset.error else "is still being read."
        raise ServiceError("dataset_not_ready", f"The dataset {state}")
    return dataset.result


def validate_sample_index(n_samples: int | None, index: int) -> None:
    """Raise `not_found` unless `index` is less than `n_samples`."""
    if index >= (n_samples or 0):
        message = f"There is no sample {index}: the {n_samples} samples are numbered from 0."
        raise ServiceError("not_found", message, "index")
