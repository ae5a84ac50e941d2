"""Structured logging. Each line includes the request and task ids bound to its context."""

import logging
import sys
from datetime import UTC, datetime

import orjson
import structlog
from structlog.contextvars import get_contextvars
from structlog.dev import ConsoleRenderer, plain_traceback
from structlog.processors import format_exc_info
from structlog.stdlib import LoggerFactory, ProcessorFormatter
from structlog.typing import EventDict, Processor

from app.settings import Settings

# Below WARNING, these libraries duplicate the service's lines or log connection URLs.
_VERBOSE_LOGGERS = "alembic asyncio celery httpcore httpx kombu PIL python_multipart redis uvicorn"


def get_request_id() -> str | None:
    """Return the id of the current request, or None outside a request."""
    return get_contextvars().get("request_id")


def _add_standard_fields(_: object, level: str, event: EventDict) -> EventDict:
    record, _ = event.pop("_record"), event.pop("_from_structlog")
    fields = {"time": datetime.now(UTC), "level": level, "logger": record.name}
    fields |= {"pid": record.process, "message": event.pop("event")}
    return {**fields, **get_contextvars(), **event}


def _render_json(_: object, __: str, event: EventDict) -> str:
    if "exception" in event:
        event["traceback"] = event.pop("exception")
    return orjson.dumps(event, default=str).decode()


# The default exception formatter prints local variables, which may hold secrets.
_render_text = ConsoleRenderer(
    colors=False,
    exception_formatter=plain_traceback,
    repr_native_str=True,
    event_key="message",
    timestamp_key="time",
)


def configure_logging(settings: Settings) -> None:
    """Send all log records to standard error, at `log_level` and in `log_format`."""
    is_text = {"auto": sys.stderr.isatty(), "text": True, "json": False}[settings.log_format]
    render: Processor = _render_text if is_text else _render_json
    processors: list[Processor] = [_add_standard_fields, format_exc_info, render]
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(ProcessorFormatter(processors=processors))
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    structlog.configure(
        processors=[ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=LoggerFactory(),
        cache_logger_on_first_use=True,
    )
    for name in _VERBOSE_LOGGERS.split():
        logging.getLogger(name).setLevel(logging.WARNING)
