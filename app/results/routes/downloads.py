"""Routes that send a job's result as a file."""

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse, HTMLResponse, StreamingResponse
from PIL import Image

from app.datasets.thumbnails import render_thumbnail
from app.http import openapi
from app.jobs.schemas import JobView
from app.results.dependencies import ResultRequest
from app.results.downloads import build_attachment_header
from app.results.export import ExportFormat, stream_export
from app.results.label_formats import DOWNLOAD_TYPES, FORMATS
from app.results.labels import LabelSelection, build_labels_response
from app.results.report import CONTENT_SECURITY_POLICY, ReportSubject, render_report
from app.results.schemas import Labels
from app.results.service import holds_images
from app.storage.filenames import MODEL_FILE
from loomsc_core.readers import Layout

router = APIRouter()

_MODEL_TYPE = "application/octet-stream"
_EXPORT_FILES = openapi.describe_files(FORMATS["csv"][0], FORMATS["parquet"][0])


@router.get("/labels", response_model=Labels, responses=openapi.describe_files(*DOWNLOAD_TYPES))
def get_labels(result: ResultRequest, selection: LabelSelection) -> Response:
    """Return each sample's label, confidence and id, as JSON, CSV, npy or Parquet."""
    context = result.caller.context
    return result.respond(lambda: build_labels_response(context, result.job, selection))


@router.get("/export", response_class=Response, responses=_EXPORT_FILES)
def get_export(result: ResultRequest, format: ExportFormat = "csv") -> Response:
    """Download the source table with each row's label, cluster name and scores added."""

    def build() -> Response:
        layout = Layout.model_validate(result.get_dataset().layout)
        parts = stream_export(result.files, result.open_source().table, layout, format)
        headers = build_attachment_header(result.job, f"export.{format}")
        return StreamingResponse(parts, media_type=FORMATS[format][0], headers=headers)

    return result.respond(build, uses_dataset=True)


@router.get("/report", response_class=Response, responses=openapi.describe_files("text/html"))
def get_report(result: ResultRequest) -> Response:
    """Download a report as one HTML file, which needs neither a network nor scripts."""

    def load_thumbnail(row: int) -> Image.Image:
        return render_thumbnail(result.caller.context, dataset=result.get_dataset(), index=row)

    def build() -> Response:
        job = JobView.model_validate(result.job)
        assert job.summary
        subject = ReportSubject(
            title=job.name or job.filename or f"Job {job.id}",
            summary=job.summary,
            resolved=job.resolved or {},
            warnings=job.warnings,
            layout=Layout.model_validate(result.job.layout),
            job_id=job.id,
            finished_at=job.finished_at,
            source=result.job.source,
            reference=job.reference,
        )
        has_images = result.dataset is not None and holds_images(result.dataset)
        thumbnails = load_thumbnail if has_images else None
        content = render_report(subject, result.files, result.open_source(), thumbnails)
        headers = build_attachment_header(result.job, "report.html")
        headers["Content-Security-Policy"] = f"{CONTENT_SECURITY_POLICY}; sandbox"
        return HTMLResponse(content, headers=headers)

    return result.respond(build, uses_dataset=True)


@router.get("/model", response_class=Response, responses=openapi.describe_files(_MODEL_TYPE))
def get_model(result: ResultRequest) -> Response:
    """Download the model file, which `LoomSC.load` opens."""

    def build() -> Response:
        path = result.files.get_file(MODEL_FILE)
        headers = build_attachment_header(result.job, MODEL_FILE)
        return FileResponse(path, media_type=_MODEL_TYPE, headers=headers)

    return result.respond(build)
