"""Error responses, as RFC 9457 problem details."""

from collections.abc import Mapping
from http import HTTPStatus

import structlog
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from app.errors import OUTAGE_ERRORS, Failure, RecordedError, ServiceError
from app.logs import get_request_id
from loomsc_core.errors import LoomError

MEDIA_TYPE = "application/problem+json"
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "10"},
    503: {"Retry-After": "5"},
}
_ROUTING_CODES = {404: "not_found", 405: "method_not_allowed"}

logger = structlog.get_logger(__name__)


class Problem(BaseModel):
    """An error, as RFC 9457 problem details."""

    type: str = "about:blank"
    title: str = Field(examples=["Unprocessable Entity"])
    status: int = Field(examples=[422])
    detail: str = Field(examples=["Unknown parameter 'clusters'. Did you mean 'n_clusters'?"])
    code: str = Field(description="A stable, documented code.", examples=["unknown_parameter"])
    field: str | None = Field(None, description="The parameter, option or header at fault.")
    request_id: str | None = Field(None, description="The request's id in the server log.")


def build_problem_response(error: Exception, headers: Mapping[str, str] | None = None) -> Response:
    """Convert an exception to problem details, and log it if it is a server error.

    Parameters
    ----------
    error : Exception
        Any exception.
    headers : Mapping[str, str], optional
        Additional response headers.

    Returns
    -------
    Response
        An `application/problem+json` response.
    """
    failure = Failure.from_error(error)
    if isinstance(error, OUTAGE_ERRORS):  # All requests fail, so tracebacks would flood the log.
        logger.error("Request failed", cause=str(error).partition("\n")[0])
    elif not isinstance(error, LoomError | RecordedError):
        logger.error("Request failed", exc_info=error)
    problem = Problem(
        title=HTTPStatus(failure.status).phrase,
        status=failure.status,
        detail=failure.message,
        code=failure.code,
        field=failure.field,
        request_id=get_request_id(),
    )
    headers = {**_HEADERS.get(failure.status, {}), **(headers or {})}
    return Response(problem.model_dump_json(exclude_none=True), failure.status, headers, MEDIA_TYPE)


async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
    """Report the first error of FastAPI's parameter validation as `invalid_request`."""
    field, reason = str(error.errors()[0]["loc"][1]), error.errors()[0]["msg"]
    return build_problem_response(ServiceError("invalid_request", f"{field}: {reason}.", field))


async def handle_routing_error(request: Request, error: HTTPException) -> Response:
    """Report an unknown path or method as problem details."""
    code = _ROUTING_CODES.get(error.status_code, "bad_request")
    message = f"{error.detail}: {request.method} {request.scope['path']:.200}. See /docs."
    return build_problem_response(ServiceError(code, message), error.headers)
