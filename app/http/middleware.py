"""Middleware, written as plain ASGI because its overhead adds to every poll."""

import asyncio
import re
import secrets
import time

import structlog
from fastapi import Request, Response
from fastapi.middleware.cors import CORSMiddleware
from prometheus_client import Histogram
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.contextvars import bound_contextvars

from app.auth.callers import Caller, authorize_request, make_origin_error
from app.context import Context
from app.errors import ServiceError
from app.http.problems import build_problem_response

_SECURITY_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"x-frame-options", b"DENY")]
_EXPOSED_HEADERS = ["Content-Disposition", "ETag", "Location", "Retry-After", "X-Request-Id"]
_EXPOSED_HEADERS += ["Tus-Extension", "Tus-Max-Size", "Tus-Resumable", "Tus-Version"]
_EXPOSED_HEADERS += ["Upload-Expires", "Upload-Length", "Upload-Metadata", "Upload-Offset"]
_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)

logger = structlog.get_logger("app.requests")


class ObservabilityMiddleware:
    """Assigns a request id, adds security headers, and logs and times each request."""

    def __init__(self, app: ASGIApp, histogram: Histogram) -> None:
        self._app, self._histogram = app, histogram

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        client_id = Headers(scope=scope).get("x-request-id", "")
        request_id = client_id if _REQUEST_ID.fullmatch(client_id) else secrets.token_hex(8)
        start_time = time.perf_counter()

        async def send_observed(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = [(b"x-request-id", request_id.encode()), *_SECURITY_HEADERS]
                message["headers"] = [*message["headers"], *headers]
                self._record_request(scope, message["status"], time.perf_counter() - start_time)
            await send(message)

        with bound_contextvars(request_id=request_id):
            return await self._app(scope, receive, send_observed)

    def _record_request(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "name", "other")
        self._histogram.labels(route, status).observe(seconds)
        is_routine = scope["method"] in ("GET", "HEAD") and (status < 400 or route == "readyz")
        log = logger.debug if is_routine else logger.info
        # The query and headers are omitted because they may contain an API key.
        request = {"method": scope["method"], "path": scope["path"][:200]}
        log("Request completed", **request, status=status, seconds=round(seconds, 4))


class ProblemCorsMiddleware(CORSMiddleware):
    """CORS for `origins`, with problem details for a rejected preflight request."""

    def __init__(self, app: ASGIApp, origins: list[str]) -> None:
        super().__init__(app, origins, ["*"], ["*"], expose_headers=_EXPOSED_HEADERS)

    def preflight_response(self, request_headers: Headers) -> Response:
        response = super().preflight_response(request_headers)
        is_allowed = response.status_code == 200
        return response if is_allowed else build_problem_response(make_origin_error())


class AuthorizationMiddleware:
    """Authorizes each request, and converts any exception to problem details."""

    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context = app, context

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        has_started = False

        async def send_tracked(message: Message) -> None:
            nonlocal has_started
            has_started = True
            await send(message)

        try:
            key = authorize_request(Request(scope), self._context.settings)
            scope["caller"] = Caller(self._context, key)
            return await self._app(scope, receive, send_tracked)
        except ClientDisconnect:
            cause: Exception = ServiceError("bad_request", "The client disconnected.")
        except asyncio.CancelledError:  # uvicorn's shutdown timeout, which would send a plain 500.
            if has_started or not scope["app"].state.is_shutting_down:
                raise
            cause = ServiceError("unavailable", "The server is shutting down. Retry the request.")
        except Exception as error:
            if has_started:
                raise
            cause = error
        return await build_problem_response(cause)(scope, receive, send)
