"""Routes of /v1/uploads: tus 1.0.0 with its creation, expiration and termination extensions."""

import base64
from collections.abc import Callable, Coroutine
from email.utils import formatdate
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from sqlalchemy import select

from app.auth.callers import CurrentCaller
from app.db.models import Upload
from app.errors import ServiceError
from app.http import openapi
from app.http.problems import build_problem_response, handle_validation_error
from app.http.responses import JsonResponse
from app.http.uploads import has_body, sanitize_filename
from app.tasks.quotas import check_body_size
from app.uploads import service
from app.uploads.receiving import receive_parts
from app.uploads.schemas import UploadList, UploadView

_TUS_VERSION = "1.0.0"
_PART_MEDIA_TYPE = "application/offset+octet-stream"


class _TusRoute(APIRoute):
    """Checks the protocol version, and states it in every response, errors included."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def handle_tus_request(request: Request) -> Response:
            try:
                version = request.headers.get("tus-resumable", _TUS_VERSION)  # Optional, for curl.
                if version != _TUS_VERSION and request.method != "OPTIONS":
                    message = f"Tus-Resumable must be {_TUS_VERSION}."
                    raise ServiceError("unsupported_version", message, "Tus-Resumable")
                response = await handle_request(request)
            except RequestValidationError as error:
                response = await handle_validation_error(request, error)
            except Exception as error:
                response = build_problem_response(error)
            response.headers.update({"Tus-Resumable": _TUS_VERSION, "Tus-Version": _TUS_VERSION})
            return response

        return handle_tus_request


router = APIRouter(prefix="/v1/uploads", tags=["uploads"], route_class=_TusRoute)


@router.options("", status_code=204, include_in_schema=False)
def describe_protocol(caller: CurrentCaller) -> Response:
    """Return the supported tus extensions and the maximum size."""
    headers = {"Tus-Extension": "creation,expiration,termination"}
    headers["Tus-Max-Size"] = str(caller.context.settings.max_upload_bytes)
    return Response(status_code=204, headers=headers)


@router.post("", status_code=201, response_model=UploadView)
def create_upload(
    request: Request,
    caller: CurrentCaller,
    upload_length: Annotated[int, Header(ge=0, description="The file's size in bytes.")],
    upload_metadata: Annotated[
        str, Header(max_length=4096, description="May have `filename BASE64`.")
    ] = "",
    filename: str = "",
) -> Response:
    """Start a resumable upload, and reserve its size in the storage quota."""
    if has_body(request):
        message = "This request takes no body. Send the file with PATCH to the returned Location."
        raise ServiceError("invalid_request", message)
    check_body_size(caller.context.settings, "upload", upload_length)
    metadata = _parse_metadata(upload_metadata)
    upload = Upload(
        owner=caller.owner,
        length=upload_length,
        filename=sanitize_filename(filename or metadata.get("filename", "")),
        metadata_header=upload_metadata or None,
    )
    upload = service.create_upload(caller.context, upload)
    headers = _build_headers(upload) | {"Location": f"/v1/uploads/{upload.id}"}
    return JsonResponse(UploadView.model_validate(upload).model_dump_json(), 201, headers)


@router.get("")
def list_uploads(caller: CurrentCaller) -> UploadList:
    """List the caller's uploads, which count towards the storage quota until they are deleted."""
    query = select(Upload).filter_by(owner=caller.owner).order_by(Upload.id.desc())
    return UploadList(items=list(caller.context.database.fetch_all(query)))


@router.head("/{upload_id}", include_in_schema=False)
@router.get("/{upload_id}", response_model=UploadView)
def get_upload(caller: CurrentCaller, upload_id: str) -> Response:
    """Return the upload. HEAD gives the offset to resume from, as Upload-Offset."""
    upload = service.get_upload(caller.context, owner=caller.owner, upload_id=upload_id)
    content = UploadView.model_validate(upload).model_dump_json()
    return JsonResponse(content, headers=_build_headers(upload))


@router.patch(
    "/{upload_id}", status_code=204, openapi_extra=openapi.describe_raw_body(_PART_MEDIA_TYPE)
)
async def append_to_upload(
    request: Request,
    caller: CurrentCaller,
    upload_id: str,
    upload_offset: Annotated[int, Header(ge=0, description="The upload's current offset.")],
) -> Response:
    """Append the body to the upload. Bytes that arrive before a disconnect are kept."""
    context, owner = caller.context, caller.owner
    upload = await run_in_threadpool(service.get_upload, context, owner=owner, upload_id=upload_id)
    if request.headers.get("content-type") != _PART_MEDIA_TYPE:
        message = f"Content-Type must be {_PART_MEDIA_TYPE}."
        raise ServiceError("unsupported_media_type", message, "Content-Type")
    service.check_offset(upload, upload_offset)
    upload = await receive_parts(request, context, upload)
    return Response(status_code=204, headers=_build_headers(upload))


@router.delete("/{upload_id}", status_code=204)
def delete_upload(caller: CurrentCaller, upload_id: str) -> None:
    """Delete the upload; 409 while a dataset is being read from it. Datasets are kept."""
    service.delete_upload(caller.context, owner=caller.owner, upload_id=upload_id)


@router.post("/{upload_id}", include_in_schema=False)
async def append_with_method_override(
    request: Request,
    caller: CurrentCaller,
    upload_id: str,
    upload_offset: Annotated[int, Header(ge=0)],
) -> Response:
    """Treat a POST as PATCH, for tus clients whose HTTP library cannot send that."""
    if request.headers.get("x-http-method-override") != "PATCH":
        raise ServiceError("method_not_allowed", "Send the upload's content with PATCH.")
    return await append_to_upload(request, caller, upload_id, upload_offset)


def _parse_metadata(header: str) -> dict[str, str]:
    pairs = (pair.strip().partition(" ") for pair in header.split(","))
    try:
        return {
            key: base64.b64decode(value, validate=True).decode(errors="replace")
            for key, _, value in pairs
        }
    except ValueError:
        message = "Upload-Metadata must be comma-separated pairs of a key and a Base64 value."
        raise ServiceError("invalid_request", message, "Upload-Metadata") from None


def _build_headers(upload: Upload) -> dict[str, str]:
    return {
        "Upload-Offset": str(upload.offset),
        "Upload-Length": str(upload.length),
        "Upload-Expires": formatdate(upload.expires_at, usegmt=True),
        "Cache-Control": "no-store",
        **({"Upload-Metadata": upload.metadata_header} if upload.metadata_header else {}),
    }
