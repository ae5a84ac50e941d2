"""The client's methods for datasets."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from app.client.connection import (
    FIRST_RETRY_DELAY_SECONDS,
    RETRIED_STATUSES,
    Connection,
    get_dataset_path,
)
from app.client.content import Content
from app.client.errors import ApiError, ConnectionFailed
from app.client.fields import build_list_query, encode_fields
from app.client.uploads import Source, build_upload_arguments
from app.client.views import Dataset, Preview
from loomsc_core.errors import LoomError

RESUMABLE_MIN_BYTES = 64 * 2**20  # A smaller body is quick to send again from its start.
_MAX_RESUME_DELAY_SECONDS = 8  # Resumes soon after the network is back.


def is_resumable(arguments: dict[str, Any], idempotency_key: str | None) -> bool:
    """Return whether to send the `content` of `arguments` as a resumable upload.

    Not with a caller's key: a later run would have another upload_id, and so a conflict.
    """
    size = arguments["content"].size if "content" in arguments else 0
    return size >= RESUMABLE_MIN_BYTES and not idempotency_key


class DatasetMethods(Connection):
    """Creating, listing and previewing datasets."""

    def upload(
        self,
        source: Source,
        *,
        on_sent: Callable[[float], None] | None = None,
        idempotency_key: str | None = None,
        **options: object,
    ) -> Dataset:
        """Upload samples, and wait until the server has read them.

        Parameters
        ----------
        source : Source
            The path of a file or a directory, a dense array, a data frame, strings or records.
        on_sent : Callable[[float], None], optional
            Called with the fraction of bytes sent.
        idempotency_key : str, optional
            Identifies the request across retries. By default, a random key for each call.
        **options : object
            `name`, `tags` and read options, such as `label_column`; see docs/files.md.

        Returns
        -------
        Dataset
            The dataset, with status `ready`.

        Raises
        ------
        WorkFailed
            If reading fails after the upload was accepted.
        """
        arguments = build_upload_arguments(source, options, on_sent)
        if is_resumable(arguments, idempotency_key):
            self._check_upload("/v1/datasets", arguments)
            return self._upload_resumably(arguments["content"], arguments["params"])
        return self._create_dataset(arguments, idempotency_key)

    def import_dataset(
        self, url: str, *, idempotency_key: str | None = None, **options: object
    ) -> Dataset:
        """Make the server copy a file or a directory, and wait until it has read it.

        Parameters
        ----------
        url : str
            `s3://BUCKET/KEY` or `file:///PATH`, under the server's `LOOMSC_IMPORT_PREFIXES`.
        idempotency_key : str, optional
            Identifies the request across retries. By default, a random key for each call.
        **options : object
            `name`, `tags` and read options.

        Returns
        -------
        Dataset
            The dataset, with status `ready`.
        """
        arguments = {"params": encode_fields(options), "json": {"url": url}}
        return self._create_dataset(arguments, idempotency_key)

    def dataset(self, dataset_id: str) -> Dataset:
        """Fetch the current state of a dataset.

        Parameters
        ----------
        dataset_id : str
            The id of the dataset.

        Returns
        -------
        Dataset
            The dataset.
        """
        return self._fetch_view(Dataset, get_dataset_path(dataset_id))

    def list_datasets(
        self,
        *,
        name: str | None = None,
        tags: Iterable[str] | str = (),
        search: str | None = None,
        status: Iterable[str] | str = (),
    ) -> Iterator[Dataset]:
        """Iterate over the caller's datasets, fetching pages as needed.

        Parameters
        ----------
        name : str, optional
            The whole name.
        tags : Iterable[str] | str, optional
            Tags that an item must all have.
        search : str, optional
            Part of the name or the filename, in any case.
        status : Iterable[str] | str, optional
            The statuses to include; all by default.

        Yields
        ------
        Dataset
            Datasets, newest first.
        """
        query = build_list_query(name=name, tags=tags, search=search, status=status)
        yield from map(Dataset.model_validate, self._iterate_items("/v1/datasets", query))

    def get_preview(self, dataset: Dataset | str, limit: int = 10) -> Preview:
        """Fetch the first rows of a table, with each column's type and role.

        Parameters
        ----------
        dataset : Dataset | str
            The dataset, or its id.
        limit : int, optional
            The number of rows, up to 100.

        Returns
        -------
        Preview
            At most the first 200 columns.
        """
        return self._fetch_view(Preview, f"{get_dataset_path(dataset)}/preview", limit=limit)

    def _create_dataset(self, arguments: dict[str, Any], idempotency_key: str | None) -> Dataset:
        response = self._create("/v1/datasets", arguments, idempotency_key)
        return self._wait_for_task(Dataset.model_validate_json(response.content))

    def _upload_resumably(self, content: Content, query: dict[str, str]) -> Dataset:
        """Send `content` to /v1/uploads, read it with the options in `query`, and delete it."""
        options = dict(query)
        filename, headers = options.pop("filename", ""), {"Upload-Length": str(content.size)}
        response = self._send("POST", "/v1/uploads", params={"filename": filename}, headers=headers)
        upload_id = response.json()["id"]
        try:
            self._send_content(f"/v1/uploads/{upload_id}", content)
            return self._create_dataset({"params": options, "json": {"upload_id": upload_id}}, None)
        finally:
            with suppress(LoomError):  # The upload then expires on the server.
                self._send("DELETE", f"/v1/uploads/{upload_id}")

    def _send_content(self, path: str, content: Content) -> None:
        """Resume from the stored offset, until the delays without progress add up to `timeout`."""
        offset, delays = 0, list[float]()
        while True:
            try:
                stored_offset = self._send("GET", path).json()["offset"]
                if stored_offset > offset:
                    offset, delays = stored_offset, []
                headers = {
                    "Upload-Offset": str(offset),
                    "Content-Length": str(content.size - offset),
                    "Content-Type": "application/offset+octet-stream",
                }
                self._send("PATCH", path, content=replace(content, offset=offset), headers=headers)
                return
            except (ApiError, ConnectionFailed) as error:
                if not _is_transient(error) or sum(delays) >= self._timeout:
                    raise
            delay = FIRST_RETRY_DELAY_SECONDS * 2 ** len(delays)
            delays.append(min(delay, _MAX_RESUME_DELAY_SECONDS))
            time.sleep(delays[-1])


def _is_transient(error: ApiError | ConnectionFailed) -> bool:
    if isinstance(error, ConnectionFailed):
        return True
    # An offset is stale if the server stored more of the interrupted request after reporting it.
    return error.status in RETRIED_STATUSES or error.code == "offset_mismatch"
