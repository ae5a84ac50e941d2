"""The client's methods for starting and following jobs."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from app.client.connection import get_job_path
from app.client.datasets import DatasetMethods, is_resumable
from app.client.errors import ApiError
from app.client.fields import build_list_query, encode_fields, to_list
from app.client.uploads import Source, build_data_arguments
from app.client.views import Dataset, Job
from loomsc_core.readers.schema import ReadOptions


class JobMethods(DatasetMethods):
    """Creating, following, listing and deleting jobs."""

    def submit(
        self, data: Dataset | Source, *, idempotency_key: str | None = None, **fields: object
    ) -> Job:
        """Start a job without waiting for it.

        Parameters
        ----------
        data : Dataset | Source
            An uploaded dataset, or anything that `upload` takes.
        idempotency_key : str, optional
            Identifies the request across retries. By default, a random key for each call.
        **fields : object
            Parameters, such as `n_clusters`; `name`, `tags`, `webhook_url` and `reference_job_id`;
            and read options unless `data` is a Dataset.

        Returns
        -------
        Job
            The job, usually still queued.
        """
        arguments = build_data_arguments(data, fields)
        if not is_resumable(arguments, idempotency_key):
            return self._create_job("/v1/jobs", arguments, idempotency_key)
        self._check_upload("/v1/jobs", arguments)
        query = dict(arguments["params"])
        option_names = query.keys() & {"filename", *ReadOptions.model_fields}
        options = {name: query.pop(name) for name in option_names}
        dataset = self._upload_resumably(arguments["content"], options)
        try:
            return self.submit(dataset, **query)
        except ApiError:  # As in a single request, a rejected job stores nothing.
            with suppress(ApiError):
                self.delete(dataset)
            raise

    def recut_job(
        self,
        job: Job | str,
        n_clusters: int,
        *,
        idempotency_key: str | None = None,
        **fields: object,
    ) -> Job:
        """Start a job at another level of a job's hierarchy, which needs no fit.

        Parameters
        ----------
        job : Job | str
            The job, or its id.
        n_clusters : int
            From 1 to the number of leaves.
        idempotency_key : str, optional
            Identifies the request across retries. By default, a random key for each call.
        **fields : object
            `name`, `tags`, `webhook_url` and `reference_job_id`.

        Returns
        -------
        Job
            The new job, usually still queued.
        """
        arguments = {"json": encode_fields(fields | {"n_clusters": n_clusters})}
        return self._create_job(f"{get_job_path(job)}/recut", arguments, idempotency_key)

    def split_cluster(
        self, job: Job | str, label: int, *, idempotency_key: str | None = None, **fields: object
    ) -> Job:
        """Start a job on the members of one cluster.

        Parameters
        ----------
        job : Job | str
            The job, or its id.
        label : int
            The cluster.
        idempotency_key : str, optional
            Identifies the request across retries. By default, a random key for each call.
        **fields : object
            Parameters that override the job's, and the fields of `recut_job`.

        Returns
        -------
        Job
            The new job, usually still queued.
        """
        path = f"{get_job_path(job)}/clusters/{label:d}/split"
        return self._create_job(path, {"json": encode_fields(fields)}, idempotency_key)

    def wait(
        self,
        job: Job | str,
        *,
        timeout: float = math.inf,
        on_progress: Callable[[Job], None] | None = None,
    ) -> Job:
        """Wait for a job to succeed.

        Parameters
        ----------
        job : Job | str
            The job, or its id.
        timeout : float, optional
            The maximum wait in seconds. By default, unlimited.
        on_progress : Callable[[Job], None], optional
            Called with the job at each poll.

        Returns
        -------
        Job
            The job, with status `succeeded`.

        Raises
        ------
        WorkFailed
            If the job failed or was cancelled.
        TimeoutError
            If `timeout` elapses. The job keeps running.
        """
        return self._wait_for_task(self.job(job), timeout, on_progress)

    def job(self, job: Job | str) -> Job:
        """Fetch the current state of a job.

        Parameters
        ----------
        job : Job | str
            The job, or its id.

        Returns
        -------
        Job
            The job.
        """
        return self._fetch_view(Job, get_job_path(job))

    def jobs(
        self,
        dataset: Dataset | None = None,
        *,
        name: str | None = None,
        tags: Iterable[str] | str = (),
        search: str | None = None,
        status: Iterable[str] | str = (),
    ) -> Iterator[Job]:
        """Iterate over the caller's jobs, fetching pages as needed.

        Parameters
        ----------
        dataset : Dataset, optional
            Restricts the list to jobs on this dataset.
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
        Job
            Jobs, newest first.
        """
        query = build_list_query(name=name, tags=tags, search=search, status=status)
        query["dataset_id"] = dataset.id if dataset else None
        yield from map(Job.model_validate, self._iterate_items("/v1/jobs", query))

    def update_metadata[T: (Job, Dataset)](
        self, item: T, *, name: str | None = None, tags: Iterable[str] | str | None = None
    ) -> T:
        """Change the name or replace the tags of a job or a dataset.

        Parameters
        ----------
        item : Job | Dataset
            The job or the dataset.
        name : str, optional
            An empty string removes the name; None keeps it.
        tags : Iterable[str] | str, optional
            The new tags; None keeps the current ones.

        Returns
        -------
        Job | Dataset
            The updated item.
        """
        fields = {"name": name, "tags": None if tags is None else to_list(tags)}
        body = {key: value for key, value in fields.items() if value is not None}
        return item.model_validate_json(self._send("PATCH", item.links["self"], json=body).content)

    def cancel(self, job: Job | str) -> Job:
        """Cancel a queued or running job.

        Parameters
        ----------
        job : Job | str
            The job, or its id.

        Returns
        -------
        Job
            The job, with status `cancelled`.
        """
        return Job.model_validate_json(self._send("POST", f"{get_job_path(job)}/cancel").content)

    def delete(self, item: Dataset | Job | str) -> None:
        """Delete a dataset, or a job with its results.

        Parameters
        ----------
        item : Dataset | Job | str
            A dataset, a job, or the id of a job.
        """
        self._send(
            "DELETE", item.links["self"] if isinstance(item, Dataset) else get_job_path(item)
        )

    def _create_job(self, path: str, arguments: dict[str, Any], key: str | None) -> Job:
        return Job.model_validate_json(self._create(path, arguments, key).content)
