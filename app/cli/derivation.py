"""The commands that derive a new job from a result."""

from typing import Annotated

import typer

from app.cli.options import (
    DEFAULT_URL,
    ApiKey,
    AsJson,
    JobId,
    JobName,
    JobTags,
    Label,
    Url,
    WebhookUrl,
    add_model_options,
    select_fields,
)
from app.cli.summaries import print_fit_summary
from app.cli.terminal import Printer, show_progress
from app.cli.waiting import wait_for_summary
from app.client import Client, Job
from loomsc_core.params import Params

ReferenceJob = Annotated[
    str | None, typer.Option(help="Keep the cluster numbers and names of this job.")
]


def recut_job(
    job: JobId,
    n_clusters: Annotated[int, typer.Option("--n-clusters", "-k", help="The number of clusters.")],
    reference: ReferenceJob = None,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
    name: JobName = None,
    tags: JobTags = None,
    webhook_url: WebhookUrl = None,
) -> None:
    """Make a job at another level of a job's hierarchy, without refitting."""
    with Client(url, api_key=api_key) as client:
        new_job = client.recut_job(
            job,
            n_clusters,
            name=name,
            tags=tags,
            webhook_url=webhook_url,
            reference_job_id=reference,
        )
        _print_result(client, new_job, f"job {job}", as_json)


@add_model_options(Params)
def split_cluster(
    job: JobId,
    label: Label,
    reference: ReferenceJob = None,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
    name: JobName = None,
    tags: JobTags = None,
    webhook_url: WebhookUrl = None,
    **fields: str | None,
) -> None:
    """Make a job on the members of one cluster. It inherits the job's parameters."""
    params = select_fields(fields, Params)
    with Client(url, api_key=api_key) as client:
        new_job = client.split_cluster(
            job,
            label,
            name=name,
            tags=tags,
            webhook_url=webhook_url,
            reference_job_id=reference,
            **params,
        )
        _print_result(client, new_job, f"cluster {label} of job {job}", as_json)


def _print_result(client: Client, job: Job, origin: str, as_json: bool) -> None:
    with show_progress() as on_progress:
        fit = wait_for_summary(client, job, on_progress)
    if as_json:
        Printer().print_json(fit)
    else:
        print_fit_summary(Printer(), fit, f"in {origin}: {fit.summary.n_samples:,} samples")
