"""Cutting the body of a PATCH into parts, so that an interruption loses at most one."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from app.context import Context
from app.db.models import Upload
from app.errors import ServiceError
from app.storage.filenames import UPLOAD_FILE
from app.tasks.quotas import check_free_disk
from app.uploads.service import append_part

_PART_BYTES = 16 * 2**20  # Also the memory that one request holds.
_PART_SECONDS = 5  # Keeps the progress of a slow connection, or one that broke without a reset.


async def receive_parts(request: Request, context: Context, upload: Upload) -> Upload:
    """Append a request's body to an upload, including what arrived before a disconnect.

    Parameters
    ----------
    request : Request
        Its body starts at the upload's offset.
    context : Context
        The process's settings, database, storage and broker.
    upload : Upload
        The upload before the request.

    Returns
    -------
    Upload
        The upload with its new offset.
    """
    _check_length(upload, int(request.headers.get("content-length", 0)))
    async with aclosing(_split_stream(request.stream())) as parts:
        async for content in parts:
            _check_length(upload, len(content))
            upload = await run_in_threadpool(_store_part, context, upload, content)
    return upload


async def _split_stream(stream: AsyncIterator[bytes]) -> AsyncGenerator[bytearray, None]:
    """Yield the buffered bytes at `_PART_BYTES`, after `_PART_SECONDS`, and at the end."""

    async def read_chunk() -> bytes:
        with suppress(ClientDisconnect):
            return await anext(stream, b"")
        return b""

    buffer, deadline = bytearray(), time.monotonic() + _PART_SECONDS
    # A task, because a timeout around `anext` would close the stream.
    reading, has_ended = asyncio.create_task(read_chunk()), False
    try:
        while not has_ended:
            await asyncio.wait([reading], timeout=deadline - time.monotonic())
            if reading.done():
                buffer += (chunk := reading.result())
                if not (has_ended := not chunk):
                    reading = asyncio.create_task(read_chunk())
            if has_ended or len(buffer) >= _PART_BYTES or time.monotonic() >= deadline:
                if buffer:
                    yield buffer
                buffer, deadline = bytearray(), time.monotonic() + _PART_SECONDS
    finally:
        reading.cancel()


def _check_length(upload: Upload, n_bytes: int) -> None:
    if upload.offset + n_bytes > upload.length:
        message = f"The body has at least {n_bytes:,} bytes, but only "
        message += f"{upload.length - upload.offset:,} remain of the Upload-Length."
        raise ServiceError("request_too_large", message)


def _store_part(context: Context, upload: Upload, content: bytearray) -> Upload:
    check_free_disk(context, len(content))
    with context.storage.scratch_directory() as directory:
        (directory / UPLOAD_FILE).write_bytes(content)
        return append_part(context, upload, directory / UPLOAD_FILE)
