"""Routes that describe a job's samples."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.datasets.service import validate_sample_index
from app.datasets.thumbnails import render_thumbnail
from app.db.models import Job
from app.http import openapi
from app.http.parameters import SampleIndex
from app.http.responses import build_png_response
from app.results import samples, views
from app.results.dependencies import ResultRequest
from app.results.schemas import (
    ComparisonPage,
    Neighbors,
    PageQuery,
    SampleDetails,
    SamplePage,
    SampleQuery,
)
from app.results.service import open_result

router = APIRouter()


@router.get("/samples", response_model=SamplePage)
def list_samples(result: ResultRequest, query: Annotated[SampleQuery, Query()]) -> Response:
    """List samples with their values: a cluster's members, or those with an id, in any order."""

    def build() -> SamplePage:
        return samples.list_samples(result.files, result.open_source(), query)

    return result.respond(build, uses_dataset=True)


@router.get("/samples/{index}", response_model=SampleDetails)
def get_sample(result: ResultRequest, index: SampleIndex) -> Response:
    """Return one sample's values, its second-best cluster, and what places it in its own."""

    def build() -> SampleDetails:
        validate_sample_index(result.files.row_count, index)
        return samples.describe_sample(result.files, result.open_source(), index)

    return result.respond(build, uses_dataset=True)


@router.get("/samples/{index}/neighbors", response_model=Neighbors)
def get_neighbors(
    result: ResultRequest, index: SampleIndex, count: Annotated[int, Query(ge=1, le=1000)] = 10
) -> Response:
    """Return the `count` samples with the highest affinity to the sample `index`."""

    def build() -> Neighbors:
        validate_sample_index(result.files.row_count, index)
        return views.find_neighbors(result.files, index=index, count=count)

    return result.respond(build)


@router.get(
    "/samples/{index}/thumbnail",
    response_class=Response,
    responses=openapi.describe_files("image/png"),
)
def get_sample_thumbnail(result: ResultRequest, index: SampleIndex) -> Response:
    """Return the image of the job's sample `index`, which in a split is not its dataset row."""

    def build() -> Response:
        validate_sample_index(result.files.row_count, index)
        dataset, row = result.get_dataset(), int(result.files.to_dataset_rows([index])[0])
        return build_png_response(
            render_thumbnail(result.caller.context, dataset=dataset, index=row)
        )

    return result.respond(build, uses_dataset=True)


@router.get("/compare/{other_id}", response_model=ComparisonPage)
def compare_jobs(
    result: ResultRequest, other_id: str, page: Annotated[PageQuery, Query()]
) -> Response:
    """Compare with another job: agreement, a contingency table and the rows that moved, by id."""
    other = open_result(result.caller.context, result.caller.get_task(Job, other_id))
    return result.respond(lambda: views.compare_results(result.files, other, page))
