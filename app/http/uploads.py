"""Receiving request bodies (multipart, raw or JSON), with files streamed to disk."""

import hashlib
import io
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import orjson
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from python_multipart.multipart import parse_options_header

from app.auth.callers import Caller
from app.db.models import Task
from app.errors import ServiceError
from app.http.json_bodies import MAX_FIELD_BYTES, Extractor, check_fields, parse_object, read_fields
from app.http.multipart import MAX_FIELD_COUNT, MultipartForm
from app.http.subprocesses import run_in_subprocess
from app.storage.filenames import UPLOAD_FILE
from app.tasks.idempotency import Idempotency, find_by_key
from app.tasks.quotas import (
    check_body_size,
    check_free_disk,
    check_queue_quota,
    check_storage_quota,
)
from loomsc_core.errors import InputError, LoomError

_BATCH_BYTES = 2**20
_MAX_INLINE_JSON_BYTES = 2**20  # Parsing holds the GIL, so larger bodies use a child process.
_PREFLIGHT_HEADER = "X-Upload-Length"


@dataclass
class RequestBody:
    """The fields and the uploaded file of a request."""

    fields: dict[str, Any] = field(default_factory=dict)  # Includes query parameters.
    file: Path | None = None
    filename: str | None = None
    idempotency: Idempotency | None = None

    def add(self, pairs: Iterable[tuple[str, Any]]) -> None:
        """Add fields. A repeated name gets the list of its values."""
        for name, value in pairs:
            if name in self.fields:
                previous = self.fields[name]
                value = [*previous, value] if isinstance(previous, list) else [previous, value]
            self.fields[name] = value

    def pop_text(self, name: str) -> str | None:
        """Remove and return the string field `name`; None if it is absent or empty."""
        value = self.fields.pop(name, None)
        if value is not None and not isinstance(value, str):
            raise ServiceError("invalid_request", f"{name} must be one string.", name)
        return value or None

    async def set_idempotency_key(self, key: str, *, scope: str = "") -> None:
        """Set `idempotency` to `key` and a digest of `scope` and the body, if `key` is given."""
        if key:
            fingerprint = await run_in_threadpool(self._compute_fingerprint, scope)
            self.idempotency = Idempotency(key, fingerprint)

    def _compute_fingerprint(self, scope: str) -> str:
        digest = hashlib.sha256(scope.encode())
        digest.update(orjson.dumps(self.fields, option=orjson.OPT_SORT_KEYS))
        if self.file:
            with self.file.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()


@dataclass(frozen=True)
class UploadSpec:
    """The request bodies that a route accepts."""

    task_type: type[Task]
    validate_fields: Callable[[dict[str, Any]], object]  # Runs on the query, before the upload.
    source_fields: tuple[str, ...] = ()  # The JSON fields that can replace a file.
    route_parameters: tuple[str, ...] = ("wait",)  # Query parameters that are not body fields.
    extract: Extractor | None = None  # Runs on JSON fields, in the process that parsed them.
    # Set if a JSON body may be the file itself. Returns True for the fields of a request.
    is_request: Callable[[dict[str, Any]], bool] | None = None


class PreflightPassed(Exception):
    """Ends a preflight request whose upload would be accepted."""


async def handle_preflight(_: Request, __: PreflightPassed) -> Response:
    """Return 204 for a preflight request that passed."""
    return Response(status_code=204)


@asynccontextmanager
async def receive_body(
    request: Request, caller: Caller, spec: UploadSpec
) -> AsyncIterator[RequestBody]:
    """Stream a request body to a scratch directory, enforcing the limits as it arrives.

    Parameters
    ----------
    request : Request
        The current request.
    caller : Caller
        The authenticated sender.
    spec : UploadSpec
        What the route accepts.

    Yields
    ------
    RequestBody
        The body. Its file is deleted on exit unless it was moved to storage.

    Raises
    ------
    PreflightPassed
        If the request has X-Upload-Length, and that size would be accepted.
    """
    media_type, options = parse_options_header(request.headers.get("content-type"))
    body = RequestBody()
    body.add(p for p in request.query_params.multi_items() if p[0] not in spec.route_parameters)
    filename = body.pop_text("filename") or request.path_params.get("filename")
    _validate_query(body.fields, spec)
    limiter = _UploadLimiter(caller, spec.task_type, request.headers.get("idempotency-key"))
    if _PREFLIGHT_HEADER in request.headers:
        size = _parse_preflight_size(request)
        await run_in_threadpool(limiter, size, size)
        raise PreflightPassed
    source_fields = () if filename else spec.source_fields
    with caller.context.storage.scratch_directory() as directory:
        if source_fields and media_type == b"application/json" and not spec.is_request:
            settings = caller.context.settings
            with (path := directory / "request.json").open("wb") as file:
                await _stream_body(
                    request, file.write, lambda n, _: check_body_size(settings, "json", n)
                )
            is_small = path.stat().st_size <= _MAX_INLINE_JSON_BYTES
            parse = partial(read_fields, path, spec.extract)
            fields = await (run_in_threadpool(parse) if is_small else run_in_subprocess(parse))
            body.add(fields.items())
        else:
            with (path := directory / UPLOAD_FILE).open("wb") as file:
                if media_type == b"multipart/form-data":
                    form = MultipartForm(options.get(b"boundary"), file)
                    await _stream_body(request, form.write, limiter)
                    body.add(form.finish())
                    has_file, filename = form.has_file, filename or form.filename
                else:
                    await _stream_body(request, file.write, limiter)
                    file.flush()
                    pairs = _parse_untyped_fields(path, source_fields)
                    if spec.is_request and not spec.is_request(dict(pairs)):
                        pairs = []
                    body.add(pairs)
                    has_file = file.tell() > 0 and not pairs
            body.file = path if has_file else None
            body.filename = sanitize_filename(body.pop_text("filename") or filename or "")
        yield body


async def receive_fields(request: Request) -> RequestBody:
    """Read the fields of a request without a file, from its query and its JSON or form body."""
    media_type, options = parse_options_header(request.headers.get("content-type"))
    body, buffer = RequestBody(), io.BytesIO()
    body.add(pair for pair in request.query_params.multi_items() if pair[0] != "wait")
    await _stream_body(request, buffer.write, _check_fields_size)
    if not (content := buffer.getvalue().strip()):
        return body
    if media_type == b"multipart/form-data":
        form = MultipartForm(options.get(b"boundary"), io.BytesIO())
        form.write(buffer.getvalue())
        body.add(form.finish())
        if form.has_file:
            raise ServiceError("invalid_request", "This route takes no file.", "file")
    elif media_type == b"application/json" or content.startswith(b"{"):
        body.add(check_fields(parse_object(content)).items())
    else:
        body.add(parse_qsl(content.decode(errors="replace"), keep_blank_values=True))
    return body


def _check_fields_size(size: int, _: int) -> None:
    if size > MAX_FIELD_BYTES:
        message = f"The request has at least {size:,} bytes; the limit is {MAX_FIELD_BYTES:,}."
        raise ServiceError("request_too_large", message)


def _validate_query(fields: dict[str, Any], spec: UploadSpec) -> None:
    try:
        spec.validate_fields({n: v for n, v in fields.items() if n not in spec.source_fields})
    except InputError as error:
        # `validate_fields` can only suggest the names of body fields.
        names = [*spec.route_parameters, "filename"]
        matches = get_close_matches(error.field or "", names, n=1, cutoff=0.75)
        if matches and error.code in ("unknown_parameter", "unknown_option"):
            message = f"Unknown query parameter {error.field!r}. Did you mean {matches[0]!r}?"
            raise InputError(error.code, message, error.field) from error
        raise


def has_body(request: Request) -> bool:
    """Return whether the headers of `request` announce a body."""
    headers = request.headers
    return int(headers.get("content-length", 0)) > 0 or "transfer-encoding" in headers


def _parse_preflight_size(request: Request) -> int:
    size = request.headers[_PREFLIGHT_HEADER]
    if has_body(request) or not size.isdecimal() or len(size) > 20:
        message = f"{_PREFLIGHT_HEADER} must be a number of bytes, in a request without a body."
        raise ServiceError("invalid_request", message, _PREFLIGHT_HEADER)
    return int(size)


async def _stream_body(
    request: Request, write: Callable[[bytes], object], check: Callable[[int, int], None]
) -> None:
    """Write the body in batches, after calling `check(received_bytes, unwritten_bytes)`."""

    def flush(chunks: list[bytes], size: int) -> None:
        data = b"".join(chunks)
        check(size, len(data))
        write(data)

    declared_size = int(request.headers.get("content-length", 0))
    await run_in_threadpool(check, declared_size, declared_size)
    chunks: list[bytes] = []
    size = written_size = 0
    async for chunk in request.stream():
        chunks.append(chunk)
        size += len(chunk)
        if size - written_size >= _BATCH_BYTES:
            await run_in_threadpool(flush, chunks, size)
            chunks, written_size = [], size
    await run_in_threadpool(flush, chunks, size)


@dataclass
class _UploadLimiter:
    """Checks size, disk and quota limits during an upload, so that it is rejected early."""

    caller: Caller
    kind: type[Task]
    idempotency_key: str | None
    allowed_bytes: int = _BATCH_BYTES  # Sizes up to this skip the quota queries.

    def __call__(self, size: int, pending_bytes: int) -> None:
        context, owner, key = self.caller.context, self.caller.owner, self.idempotency_key
        check_body_size(context.settings, "upload", size)
        check_free_disk(context, pending_bytes)
        if size > self.allowed_bytes:
            with context.database.transaction() as session:
                if key and find_by_key(session, self.kind, owner=owner, key=key):
                    self.allowed_bytes = context.settings.max_upload_bytes  # Replays store nothing.
                    return
                check_queue_quota(context, session, self.kind, owner=owner)
                self.allowed_bytes = check_storage_quota(context, session, size, owner=owner)


def _parse_untyped_fields(path: Path, names: tuple[str, ...]) -> list[tuple[str, Any]]:
    """Parse a body as JSON or a form if it has one of `names`: `curl -d` labels all as forms."""
    if not names or path.stat().st_size > MAX_FIELD_BYTES:
        return []
    text = path.read_bytes()
    pairs: list[tuple[str, Any]] = []
    with suppress(LoomError, ValueError):
        if text.lstrip().startswith(b"{"):
            pairs += check_fields(parse_object(text)).items()
        else:
            pairs += parse_qsl(text.decode(), strict_parsing=True, max_num_fields=MAX_FIELD_COUNT)
    return pairs if any(name in names for name, _ in pairs) else []


def sanitize_filename(filename: str) -> str | None:
    """Return the last path segment of `filename`, without unprintable characters."""
    name = filename.replace("\\", "/").rpartition("/")[2]
    return "".join(filter(str.isprintable, name))[-255:] or None
