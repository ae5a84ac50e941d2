"""Routes of /v1/datasets."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy import select

from app.auth.callers import CurrentCaller
from app.datasets import service
from app.datasets.ingestion import ingest_upload
from app.datasets.previews import load_preview
from app.datasets.schemas import (
    MAX_PREVIEW_ROWS,
    STATUS_NAMES,
    DatasetOptions,
    DatasetStatus,
    DatasetView,
    Preview,
)
from app.datasets.thumbnails import render_thumbnail
from app.db.models import Dataset
from app.http import openapi
from app.http.caching import NOT_MODIFIED, respond_with_etag
from app.http.filters import NameFilter, SearchFilter, TagFilter, build_filters
from app.http.metadata import UPDATE_REQUEST, Metadata, update_metadata
from app.http.pagination import Cursor, Page, PageSize, respond_with_page
from app.http.parameters import WAIT_QUERY, IdempotencyKey, SampleIndex, Wait
from app.http.polling import TaskPoller
from app.http.query import validates_own_query
from app.http.responses import JsonResponse, build_png_response, build_submission_response
from app.http.uploads import UploadSpec, receive_body
from loomsc_core.readers.schema import ReadOptions

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

_UPLOAD_SPEC = UploadSpec(
    Dataset, service.parse_fields, service.SOURCE_FIELDS, is_request=service.is_source_request
)
_JSON_REQUEST = openapi.describe_object(
    openapi.merge_properties(DatasetOptions, ReadOptions),
    example={"url": "s3://exports/customers.csv", "id_column": "customer_id"},
)


# `curl -T FILE URL` sends PUT, and appends the file's name to a URL that ends in a slash.
@router.api_route("/{filename}", methods=["PUT", "POST"], include_in_schema=False)
@router.put("", include_in_schema=False)
@router.post(
    "",
    status_code=201,
    response_model=DatasetView,
    responses={202: {"model": DatasetView, "description": "Still being read."}},
    openapi_extra=openapi.describe_upload(
        openapi.merge_properties(Metadata, ReadOptions), json=_JSON_REQUEST
    ),
)
@validates_own_query
async def create_dataset(
    request: Request,
    caller: CurrentCaller,
    wait: Annotated[float | None, WAIT_QUERY] = None,
    idempotency_key: IdempotencyKey = "",
) -> Response:
    """Upload or import a file, and wait a few seconds, or `wait` seconds, for it to be read."""
    timeout = caller.context.settings.read_wait_seconds if wait is None else wait
    async with receive_body(request, caller, _UPLOAD_SPEC) as body:
        create = partial(service.create_dataset, caller, body, *service.parse_fields(body.fields))
        await body.set_idempotency_key(idempotency_key)
        dataset = await ingest_upload(request, caller, create, timeout)
    return build_submission_response(dataset, DatasetView, finished_status=201)


@router.get("", response_model=Page[DatasetView], responses=NOT_MODIFIED)
def list_datasets(
    request: Request,
    caller: CurrentCaller,
    status: Annotated[list[DatasetStatus], Query(default_factory=list)],
    tag: TagFilter,
    name: NameFilter = "",
    search: SearchFilter = "",
    cursor: Cursor = "",
    limit: PageSize = 50,
) -> Response:
    """List the caller's datasets, newest first."""
    statuses = [value for value, alias in STATUS_NAMES.items() if alias in status]
    query = select(Dataset).where(Dataset.status.in_(statuses)) if status else select(Dataset)
    query = query.where(*build_filters(name=name, tags=tag, search=search))
    return respond_with_page(request, caller, query, Page[DatasetView], cursor, limit)


@router.get("/{dataset_id}", response_model=DatasetView, responses=NOT_MODIFIED)
async def get_dataset(
    request: Request, caller: CurrentCaller, dataset_id: str, wait: Wait = 0
) -> Response:
    """Return the dataset, waiting up to `wait` seconds for it to be read; 304 if unchanged."""
    return await TaskPoller(request, caller, Dataset, dataset_id).respond(DatasetView, timeout=wait)


@router.patch("/{dataset_id}", openapi_extra=UPDATE_REQUEST)
async def update_dataset(request: Request, caller: CurrentCaller, dataset_id: str) -> DatasetView:
    """Change the dataset's name or replace its tags. A field that is not sent keeps its value."""
    return DatasetView.model_validate(await update_metadata(request, caller, Dataset, dataset_id))


@router.get("/{dataset_id}/preview", response_model=Preview, responses=NOT_MODIFIED)
def get_preview(
    request: Request,
    caller: CurrentCaller,
    dataset_id: str,
    limit: Annotated[int, Query(ge=1, le=MAX_PREVIEW_ROWS, description="The number of rows.")] = 10,
) -> Response:
    """Return the first rows of a table or a matrix, with each column's name, type and role."""
    dataset = caller.get_task(Dataset, dataset_id)

    def build() -> Response:
        preview = load_preview(caller.context, dataset=dataset, limit=limit)
        return JsonResponse(preview.model_dump_json())

    return respond_with_etag(request, dataset.version, build)


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(caller: CurrentCaller, dataset_id: str) -> None:
    """Delete the dataset; 409 while an unfinished task uses it. Job results are kept."""
    caller.delete_task(Dataset, dataset_id)


@router.get(
    "/{dataset_id}/samples/{index}/thumbnail",
    response_class=Response,
    responses=openapi.describe_files("image/png") | NOT_MODIFIED,
)
def get_thumbnail(
    request: Request, caller: CurrentCaller, dataset_id: str, index: SampleIndex
) -> Response:
    """Return one sample of an image dataset as a PNG of at most 128 x 128 pixels."""
    dataset = caller.get_task(Dataset, dataset_id)

    def build() -> Response:
        return build_png_response(render_thumbnail(caller.context, dataset=dataset, index=index))

    return respond_with_etag(request, dataset.version, build)
