"""Routes for health checks and Prometheus."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from app.auth.callers import CurrentCaller
from app.errors import ServiceError
from app.health import service

router = APIRouter(tags=["health"])


class Health(BaseModel):
    """The response of a passed liveness check."""

    status: Literal["ok"] = "ok"


class Readiness(Health):
    """The response of a passed readiness check."""

    parts: list[str] = Field(description="The components that were checked.")


@router.get("/healthz")
async def healthz() -> Health:
    """Return 200 if the API process is alive."""
    return Health()


@router.get("/readyz")
async def readyz(caller: CurrentCaller) -> Readiness:
    """Return 200 if a job could run now, and otherwise 503 with the unavailable components."""
    parts = await service.check_components(caller.context)
    if unavailable := [name for name, is_up in parts.items() if not is_up]:
        raise ServiceError("unavailable", f"Down: {', '.join(unavailable)}.")
    return Readiness(parts=list(parts))


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """Return the metrics in Prometheus text format."""
    content = generate_latest(request.app.state.metrics.registry)
    return Response(content, media_type=CONTENT_TYPE_LATEST)
