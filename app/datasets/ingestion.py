"""Storing an upload and waiting for it to be read, for the routes that accept a file."""

from collections.abc import Callable

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from app.auth.callers import Caller
from app.db.models import Dataset
from app.http.polling import wait_for_task
from app.tasks.lifecycle import discard_if_failed


async def ingest_upload(
    request: Request, caller: Caller, create: Callable[[], Dataset], timeout: float
) -> Dataset:
    """Create a dataset from an upload, and wait for it to be read.

    Parameters
    ----------
    request : Request
        The current request.
    caller : Caller
        The authenticated sender.
    create : Callable[[], Dataset]
        A call of `create_dataset`, which runs in a thread.
    timeout : float
        The maximum wait in seconds.

    Returns
    -------
    Dataset
        A dataset that is ready, or still being read.

    Raises
    ------
    RecordedError
        If reading failed within `timeout`. The dataset is then deleted.
    """
    dataset = await run_in_threadpool(create)
    dataset = await wait_for_task(request, caller, dataset, timeout)
    if dataset.error:
        await run_in_threadpool(discard_if_failed, caller.context, dataset)
    return dataset
