"""The commands that list and show a server's jobs and datasets."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Annotated

import typer

from app.cli.options import DEFAULT_URL, ApiKey, AsJson, JobId, JobName, JobTags, Limit, Url
from app.cli.summaries import describe_reference
from app.cli.terminal import Printer
from app.cli.waiting import describe_stage
from app.client import Client, Job

NameFilter = Annotated[str | None, typer.Option(help="Only items with this whole name.")]
TagFilter = Annotated[list[str] | None, typer.Option(help="Only items with this tag; repeatable.")]
SearchFilter = Annotated[str | None, typer.Option(help="Part of the name or the filename.")]
StatusFilter = Annotated[list[str] | None, typer.Option(help="Only this status; repeatable.")]


def list_jobs(
    name: NameFilter = None,
    tag: TagFilter = None,
    search: SearchFilter = None,
    status: StatusFilter = None,
    limit: Limit = 20,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """List a server's jobs, newest first."""
    with Client(url, api_key=api_key) as client:
        matches = client.jobs(name=name, tags=tag or (), search=search, status=status or ())
        jobs = list(islice(matches, limit or None))
    if as_json:
        Printer().print_json(jobs)
        return
    rows = (
        (
            job.id,
            _format_time(job.created_at),
            describe_stage(job),
            job.summary and job.summary.n_clusters,
            job.name or job.filename,
            _format_tags(job.tags),
        )
        for job in jobs
    )
    Printer().print_table(("<Job", "Created", "Status", ">k", "Name", "Tags"), rows)


def list_datasets(
    name: NameFilter = None,
    tag: TagFilter = None,
    search: SearchFilter = None,
    status: StatusFilter = None,
    limit: Limit = 20,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """List a server's datasets, newest first."""
    with Client(url, api_key=api_key) as client:
        matches = client.list_datasets(
            name=name, tags=tag or (), search=search, status=status or ()
        )
        datasets = list(islice(matches, limit or None))
    if as_json:
        Printer().print_json(datasets)
        return
    rows = (
        (
            x.id,
            _format_time(x.created_at),
            x.status,
            x.n_samples,
            x.name or x.filename,
            _format_tags(x.tags),
        )
        for x in datasets
    )
    Printer().print_table(("<Dataset", "Created", "Status", ">Samples", "Name", "Tags"), rows)


def show_preview(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="A dataset's id.")],
    limit: Annotated[int, typer.Option(help="The number of rows, up to 100.")] = 3,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """Show each column of a dataset with its type, its role and its first values."""
    with Client(url, api_key=api_key) as client:
        preview = client.get_preview(dataset, limit)
    if as_json:
        Printer().print_json(preview)
        return
    rows = (
        (column.name, column.type, column.role, *values)
        for column, *values in zip(preview.columns, *preview.rows, strict=True)
    )
    row_headings = (f"Row {index}" for index in range(len(preview.rows)))
    Printer().print_table(("Column", "Type", "Role", *row_headings), rows)


def show_job(
    job_id: JobId,
    name: JobName = None,
    tags: JobTags = None,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """Show a job's status, reference and webhook. --name and --tags change it first."""
    with Client(url, api_key=api_key) as client:
        job = client.job(job_id)
        if name is not None or tags is not None:
            job = client.update_metadata(job, name=name, tags=tags)
    printer = Printer()
    if as_json:
        printer.print_json(job)
        return
    for title, text in _describe_job(job):
        if text:
            printer.print_line(f"{title}:", text)
    printer.print_warnings(job.warnings)


def _describe_job(job: Job) -> Iterable[tuple[str, str | None]]:
    yield from {"Job": job.id, "Name": job.name, "Tags": _format_tags(job.tags)}.items()
    yield "Dataset", f"{job.dataset_id} {job.filename or ''}"
    yield "Status", describe_stage(job)
    if job.error:
        yield f"Error ({job.error.code})", job.error.message
    if job.summary:
        yield "Cluster sizes", ", ".join(map(str, job.summary.cluster_sizes))
    if source := job.source:
        cluster = "" if source.label is None else f"cluster {source.label} of "
        yield "Source", f"{source.kind} of {cluster}{source.job_id}"
    if job.reference:
        yield f"Against {job.reference_job_id}", describe_reference(dict(job.reference))
    if job.webhook:
        yield "Webhook", job.webhook.status
        for attempt in job.webhook.attempts:
            outcome = attempt.error or f"status {attempt.status_code}"
            yield f"  {_format_time(attempt.started_at)}", outcome


def _format_time(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


def _format_tags(tags: list[str]) -> str | None:
    return ", ".join(tags) or None
