"""Routes that describe a job's clusters."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from app.http import openapi
from app.http.responses import JsonResponse, build_png_response
from app.results import views
from app.results.dependencies import ResultRequest
from app.results.files import ResultFiles
from app.results.heatmap import render_heatmap
from app.results.schemas import Clusters, EmbeddingView
from loomsc_core.report import Diagnostics, Heatmap, Hierarchy

router = APIRouter()


@router.get("/clusters", response_model=Clusters)
def get_clusters(result: ResultRequest) -> Response:
    """Return each cluster's name, size, rule, top features, exemplars and statistics."""
    return result.respond(lambda: views.describe_clusters(result.files))


@router.get("/hierarchy", response_model=Hierarchy)
def get_hierarchy(result: ResultRequest) -> Response:
    """Return the best numbers of clusters, and the merge tree that a recut uses."""
    return result.respond(lambda: views.load_hierarchy(result.files))


@router.get("/diagnostics", response_model=Diagnostics)
def get_diagnostics(result: ResultRequest) -> Response:
    """Return the spectrum, affinity statistics, training history and timings."""
    return result.respond(lambda: _send_stored_json(result.files, "diagnostics.json", Diagnostics))


@router.get("/affinity", response_model=Heatmap)
def get_affinity(result: ResultRequest) -> Response:
    """Return the affinity matrix, sorted by cluster and averaged over blocks of samples."""
    return result.respond(lambda: _send_stored_json(result.files, "heatmap.json", Heatmap))


@router.get("/affinity.png", response_class=Response, responses=openapi.describe_files("image/png"))
def get_affinity_picture(result: ResultRequest) -> Response:
    """Return the affinity matrix as a PNG heat map."""
    return result.respond(lambda: build_png_response(render_heatmap(result.files)))


@router.get("/embedding", response_model=EmbeddingView)
def get_embedding(result: ResultRequest) -> Response:
    """Return 2-D coordinates of the samples, for a scatter plot."""
    return result.respond(lambda: views.load_embedding(result.files))


def _send_stored_json(files: ResultFiles, name: str, model: type[BaseModel]) -> Response:
    """Send a stored file that a worker serialized from `model`, unparsed if it is current."""
    content = files.get_file(name).read_bytes()
    if b'"matrix"' in content and b'"color_max"' not in content:  # Stored by release 0.1.
        return JsonResponse(model.model_validate_json(content).model_dump_json())
    return JsonResponse(content)
