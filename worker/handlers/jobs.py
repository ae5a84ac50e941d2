"""The handler of job tasks."""

import time
from pathlib import Path

import numpy as np

from app.db.models import Dataset, Job
from app.jobs.schemas import JobSource
from app.results.service import open_result
from app.tasks.queries import get_task
from loomsc_core.params import Params
from worker.attempt import Attempt, TaskOutput
from worker.handlers.datasets import get_dataset_directory, summarize_dataset
from worker.handlers.embeddings import StoredEmbeddings
from worker.handlers.job_inputs import get_related_job, open_input
from worker.handlers.job_outputs import build_output, save_sample_ids
from worker.handlers.recuts import recut_job
from worker.handlers.references import create_matcher
from worker.monitor import JobMonitor


def fit_job(attempt: Attempt, scratch: Path) -> TaskOutput:
    """Cluster the job's dataset or one cluster of another job, or recut another job.

    Parameters
    ----------
    attempt : Attempt
        The running attempt, which holds the task.
    scratch : Path
        An empty directory for output files, deleted after the attempt.

    Returns
    -------
    TaskOutput
        The result and model files, the job's summary, and the stage timings.
    """
    from loomsc_core import pipeline

    job, context = attempt.task, attempt.context
    assert isinstance(job, Job)
    source = JobSource.model_validate(job.source) if job.source else None
    if source and source.kind == "recut":
        return recut_job(attempt, job, source.job_id, scratch)

    started_at, rows = time.monotonic(), None
    if source:
        files = open_result(context, get_related_job(attempt, source.job_id))
        rows = files.to_dataset_rows(np.flatnonzero(files.load_array("labels") == source.label))
    job_input = open_input(get_dataset_directory(attempt), rows, scratch)
    dataset, matcher = job_input.dataset, create_matcher(attempt, job, job_input, rows, scratch)
    timings = {"loading": time.monotonic() - started_at}

    params = Params.parse(job.params | {"device": attempt.device})
    record = get_task(context, Dataset, owner=job.owner, task_id=job.dataset_id or "")
    cache, monitor = StoredEmbeddings(context, record), JobMonitor(attempt)
    fit = pipeline.fit_samples(dataset.samples, params, monitor, dataset.layout.columns, cache)

    output = build_output(attempt, fit, job_input, matcher, scratch)
    warnings = job.warnings + output.values["warnings"]
    return TaskOutput(
        output.files + save_sample_ids(job_input, scratch),
        summarize_dataset(dataset) | output.values | {"warnings": warnings},
        timings | dict(output.timings),
    )
