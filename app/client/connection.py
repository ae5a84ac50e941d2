"""Requests, retries, paging and polling, on which the client's methods are built."""

import math
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Self
from urllib.parse import quote

import httpx
from pydantic import BaseModel

from app.client.content import Content
from app.client.errors import ApiError, ConnectionFailed, WorkFailed
from app.client.views import Dataset, Job, Task

FIRST_RETRY_DELAY_SECONDS = 0.5  # Doubles with each retry.
RETRIED_STATUSES = (502, 503, 504)
_RETRIED_ERRORS = (httpx.NetworkError, httpx.RemoteProtocolError)
_POLL_SECONDS = 0.5
_PREFLIGHT_MIN_BYTES = 2**20  # A smaller body costs less to send than an extra round trip.


class Connection:
    """The transport of `Client`, which documents the parameters."""

    def __init__(
        self,
        url: str = "http://localhost:8000",
        *,
        api_key: str | None = None,
        timeout: float = 60,
        max_retries: int = 3,
    ) -> None:
        self._timeout, self._max_retries = timeout, max_retries
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        headers = {b"Authorization": f"Bearer {api_key.strip()}".encode()} if api_key else {}
        with self._translate_errors():
            self._http = httpx.Client(base_url=self.url, headers=headers, timeout=timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections."""
        self._http.close()

    def _wait_for_task[T: Task](
        self, task: T, timeout: float = math.inf, on_progress: Callable[[T], None] | None = None
    ) -> T:
        deadline = time.monotonic() + timeout
        while not task.is_finished:
            if on_progress:
                on_progress(task)
            if (remaining := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"{task.id} is still {task.status} after {timeout:g} s.")
            query = {"wait": min(remaining, _POLL_SECONDS)}
            response = self._send("GET", task.links["self"], params=query)
            task = task.model_validate_json(response.content)
        if task.status == "cancelled":
            raise WorkFailed("cancelled", "The job was cancelled.")
        if task.error:
            raise WorkFailed(task.error.code, task.error.message)
        return task

    def _create(self, path: str, arguments: dict[str, Any], key: str | None) -> httpx.Response:
        """POST with an Idempotency-Key, so that a retry cannot create a duplicate."""
        headers = arguments.get("headers", {}) | {"Idempotency-Key": key or uuid.uuid4().hex}
        return self._send("POST", path, **arguments | {"headers": headers})

    def _fetch_view[T: BaseModel](self, view: type[T], path: str, **query: Any) -> T:
        return view.model_validate_json(self._send("GET", path, params=query).content)

    def _iterate_items(self, path: str, query: dict[str, Any], key: str = "items") -> Iterator[Any]:
        """Yield the entries under `key` of every page, fetching a page only when it is needed."""
        query = {name: value for name, value in query.items() if value is not None}
        cursor = ""
        while cursor is not None:
            page = self._send("GET", path, params=query | {"cursor": cursor}).json()
            yield from page[key]
            cursor = page["next_cursor"]

    def _download_file(self, path: str, target: str | os.PathLike[str], **query: str) -> None:
        """Stream to a temporary file first, so that a failed download leaves `target` unchanged."""
        with TemporaryFile() as download:
            self._send("GET", path, params=query, output=download)
            download.seek(0)
            with Path(target).open("wb") as file:
                shutil.copyfileobj(download, file)

    def _send(
        self, method: str, path: str, *, output: IO[bytes] | None = None, **arguments: Any
    ) -> httpx.Response:
        is_repeatable = method == "GET" or "Idempotency-Key" in arguments.get("headers", ())
        if method == "POST" and isinstance(arguments.get("content"), Content):
            self._check_upload(path, arguments)
        with self._translate_errors():
            for retry_index in range(self._max_retries if is_repeatable else 0):
                with suppress(*_RETRIED_ERRORS):
                    try:
                        return self._send_once(method, path, arguments, output)
                    except ApiError as error:
                        if error.status not in RETRIED_STATUSES:
                            raise
                time.sleep(FIRST_RETRY_DELAY_SECONDS * 2**retry_index)
            return self._send_once(method, path, arguments, output)

    def _check_upload(self, path: str, arguments: dict[str, Any]) -> None:
        """Raise the error that a large body would get, which httpx would read only after it."""
        if (size := arguments["content"].size) > _PREFLIGHT_MIN_BYTES:
            headers = arguments["headers"] | {"Content-Length": "0", "X-Upload-Length": str(size)}
            self._send("POST", path, params=arguments["params"], content=b"", headers=headers)

    def _send_once(
        self, method: str, path: str, arguments: dict[str, Any], output: IO[bytes] | None
    ) -> httpx.Response:
        with self._http.stream(method, path, **arguments) as response:
            # A page that is not an attachment comes from something else, such as a login proxy.
            is_html = response.headers.get("content-type", "").startswith("text/html")
            is_page = is_html and "content-disposition" not in response.headers
            if is_page or not response.is_success:
                response.read()
                raise ApiError.from_response(response)
            if output is None:
                response.read()
            else:
                output.seek(0)
                output.truncate()
                output.writelines(response.iter_bytes())
        return response

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (httpx.RequestError, httpx.InvalidURL) as error:
            message = f"No response from {self.url}: {error}"
            raise ConnectionFailed("connection_failed", message) from error


def get_job_path(job: Job | str) -> str:
    """Return the URL path of a job, given the job or its id."""
    return f"/v1/jobs/{quote(job if isinstance(job, str) else job.id, safe='')}"


def get_dataset_path(dataset: Dataset | str) -> str:
    """Return the URL path of a dataset, given the dataset or its id."""
    return f"/v1/datasets/{quote(dataset if isinstance(dataset, str) else dataset.id, safe='')}"
