"""Following a job on a server until it has a summary."""

import sys
from contextlib import suppress

from app.cli.summaries import FitSummary
from app.cli.terminal import ProgressCallback
from app.client import ApiError, Client, ConnectionFailed, Job


def wait_for_summary(client: Client, job: Job, on_progress: ProgressCallback) -> FitSummary:
    """Wait for `job` to succeed, and fetch its clusters. Ctrl-C cancels the job."""
    dashboard_url = f"{client.url}/#/jobs/{job.id}"
    try:
        job = client.wait(
            job, on_progress=lambda job: on_progress(describe_stage(job), job.progress)
        )
    except KeyboardInterrupt:
        cancel_job(client, job)
        raise
    except (ConnectionFailed, ApiError) as error:
        message = f"{error} Look for the job at {dashboard_url}"
        raise ConnectionFailed(error.code, message) from error
    assert job.summary and job.resolved
    return FitSummary(
        job_id=job.id,
        summary=job.summary,
        clusters=client.clusters(job),
        resolved=job.resolved,
        warnings=job.warnings,
        reference=job.reference.model_dump() if job.reference else None,
        dashboard_url=dashboard_url,
    )


def cancel_job(client: Client, job: Job) -> None:
    """Cancel `job` and say so, unless it has already finished."""
    with suppress(ApiError):
        client.cancel(job)
        print("loomsc: The job was cancelled.", file=sys.stderr)


def describe_stage(job: Job) -> str:
    """Return the stage of a running job, the position of a queued one, or the final status."""
    if job.status == "queued" and job.queue_position:
        start = job.estimated_start_at
        estimate = f", starts about {start.astimezone():%H:%M}" if start else ""
        return f"queued #{job.queue_position}{estimate}"
    return (job.status == "running" and job.stage) or job.status
