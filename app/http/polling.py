"""Polling a task from the event loop, without holding a thread or a database connection."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass

from cachetools import FIFOCache
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from sqlalchemy import bindparam, case, select

from app.auth.callers import Caller
from app.db.models import Task
from app.errors import OUTAGE_ERRORS
from app.http.caching import respond_with_etag
from app.http.responses import JsonResponse
from app.tasks.queries import make_not_found_error, validate_id

_COLUMNS, _KEY = Task.__table__.c, ("id", "kind", "owner")
# Negative once the task has finished, so that one scalar answers both questions of a poll.
_VERSION = case((_COLUMNS.finished_at.is_(None), _COLUMNS.version), else_=-1 - _COLUMNS.version)
_VERSION_QUERY = select(_VERSION).where(*(_COLUMNS[name] == bindparam(name) for name in _KEY))
_MIN_POLL_SECONDS, _MAX_POLL_SECONDS = 0.006, 0.25
_POLL_BACKOFF = 0.02  # Most tasks are short, so the interval is this fraction of the elapsed time.
_json_cache: FIFOCache[tuple[str, int], str] = FIFOCache(maxsize=2000)


@dataclass(frozen=True)
class TaskPoller:
    """Follows the caller's task `task_id`, of type `kind`, for the duration of `request`."""

    request: Request
    caller: Caller
    kind: type[Task]
    task_id: str

    async def get_version(self) -> int:
        """Return a number that changes whenever the task does, or raise `not_found`."""
        validate_id(self.kind, self.task_id)
        key = {"id": self.task_id, "kind": self.kind.__name__.lower(), "owner": self.caller.owner}
        version: int | None = await self.caller.context.database.fetch_scalar(_VERSION_QUERY, key)
        if version is None:
            raise make_not_found_error(self.kind, self.task_id)
        return version

    async def watch_versions(self) -> AsyncGenerator[int, None]:
        """Yield the version at each poll, until the task finishes or the server shuts down."""
        start_time, version = time.monotonic(), 0
        while True:
            with suppress(*OUTAGE_ERRORS):  # The task survives a database restart, so keep polling.
                version = await self.get_version()
            yield version
            if version < 0 or self.request.app.state.is_shutting_down:
                return
            interval = _MIN_POLL_SECONDS + (time.monotonic() - start_time) * _POLL_BACKOFF
            await asyncio.sleep(min(interval, _MAX_POLL_SECONDS))

    async def wait(self, timeout: float) -> None:
        """Return when the task finishes, the client disconnects or `timeout` seconds elapse."""
        if timeout > 0:
            deadline = time.monotonic() + timeout
            async with aclosing(self.watch_versions()) as versions:
                async for _ in versions:
                    if time.monotonic() >= deadline or await self.request.is_disconnected():
                        return

    async def serialize(self, view: type[BaseModel], version: int) -> str:
        """Return the task as `view` JSON, at `version` or later. Pollers share one cached copy."""
        if (key := (self.task_id, version)) not in _json_cache:
            task = await run_in_threadpool(self.caller.get_task, self.kind, self.task_id)
            _json_cache[key] = view.model_validate(task).model_dump_json()
        return _json_cache[key]

    async def respond(self, view: type[BaseModel], *, timeout: float) -> Response:
        """Wait up to `timeout` seconds, then return the task as `view` JSON, or 304."""
        await self.wait(timeout)
        version = await self.get_version()
        content = await self.serialize(view, version)
        return respond_with_etag(self.request, version, lambda: JsonResponse(content))


async def wait_for_task[T: Task](request: Request, caller: Caller, task: T, timeout: float) -> T:
    """Wait for a task that this request created.

    Parameters
    ----------
    request : Request
        The current request.
    caller : Caller
        The authenticated sender.
    task : T
        The created task.
    timeout : float
        The maximum wait in seconds.

    Returns
    -------
    Task
        The reloaded task, or `task` itself during a database outage: it was already accepted.
    """
    if timeout > 0 and task.is_active:
        await TaskPoller(request, caller, type(task), task.id).wait(timeout)
        with suppress(*OUTAGE_ERRORS):
            task = await run_in_threadpool(caller.get_task, type(task), task.id)
    return task
