"""`loomsc cluster --url`: clustering on a server."""

from contextlib import suppress
from functools import partial

from app.cli.cluster.schemas import ClusterRequest, ClusterResult
from app.cli.terminal import ProgressCallback
from app.cli.waiting import cancel_job, wait_for_summary
from app.client import ApiError, Client, Dataset


def cluster_remotely(
    request: ClusterRequest, on_progress: ProgressCallback, client: Client
) -> ClusterResult:
    """Upload or import the source, and run a job. Ctrl-C cancels the job.

    Parameters
    ----------
    request : ClusterRequest
        The command's arguments.
    on_progress : ProgressCallback
        Called with the stage and the completed fraction.
    client : Client
        The connection, which must stay open until the result's files are written.

    Returns
    -------
    ClusterResult
        The summary, and functions that download the job's files.
    """
    if request.reference:
        client.job(request.reference)  # A wrong id fails before the upload.
    dataset = _create_dataset(client, request, on_progress)
    try:
        job = client.submit(
            dataset,
            name=request.name,
            tags=request.tags,
            webhook_url=request.webhook_url,
            reference_job_id=request.reference,
            **request.params.model_dump(exclude_unset=True),
        )
    except (KeyboardInterrupt, ApiError):
        _cancel_submission(client, dataset)
        raise
    assert dataset.sample_shape
    return ClusterResult(
        fit=wait_for_summary(client, job, on_progress),
        sample_shape=dataset.sample_shape,
        encode_labels=partial(client.download_labels, job),
        save_model=partial(client.save_model, job),
        save_report=partial(client.save_report, job),
        save_export=partial(client.save_export, job),
    )


def _create_dataset(
    client: Client, request: ClusterRequest, on_progress: ProgressCallback
) -> Dataset:
    def report_upload(fraction: float) -> None:
        on_progress("uploading" if fraction < 1 else "reading", fraction % 1)

    on_progress("importing" if request.is_import else "uploading", 0)
    fields = request.options.model_dump(exclude_none=True)
    fields |= {"name": request.name, "tags": request.tags}
    if request.is_import:
        return client.import_dataset(request.source, **fields)
    return client.upload(request.source, on_sent=report_upload, **fields)


def _cancel_submission(client: Client, dataset: Dataset) -> None:
    """Cancel the dataset's jobs, or delete it. Ctrl-C may arrive before the job id is known."""
    with suppress(ApiError):
        jobs = list(client.jobs(dataset))
        for job in jobs:
            cancel_job(client, job)
        if not jobs:
            client.delete(dataset)
