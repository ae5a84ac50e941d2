"""Validating jobs against their dataset and the workers, before any worker claims them."""

from typing import Any

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session, aliased

from app.context import Context
from app.db.engine import CurrentTime
from app.db.models import ACTIVE_STATUSES, Dataset, Job, Task, Worker
from app.errors import Failure, RecordedError, ServiceError
from app.jobs.estimates import estimate_seconds
from app.tasks.lifecycle import fail_tasks
from app.tasks.workers import check_runnable, list_training_capacities
from loomsc_core import validation
from loomsc_core.errors import LoomError
from loomsc_core.params import Params


def admit_job(session: Session, dataset: Dataset, params: Params) -> dict[str, Any]:
    """Validate a job and estimate its memory and run time.

    Parameters
    ----------
    session : Session
        The open transaction.
    dataset : Dataset
        A dataset whose reading has finished.
    params : Params
        The job's parameters.

    Returns
    -------
    dict[str, Any]
        Column values for the job. Setting `memory_needed` makes it claimable.

    Raises
    ------
    RecordedError
        If reading the dataset failed.
    LoomError
        If `params` are invalid for the dataset, or no worker can run the job.
    """
    if dataset.error is not None:
        raise RecordedError(dataset.error)
    statistics = validation.DatasetStatistics.model_validate(dataset.statistics)
    validation.validate_params(statistics, params)
    memory_needed = validation.estimate_memory(statistics, params)
    check_runnable(list_training_capacities(session), params.device, memory_needed=memory_needed)
    inherited = {name: getattr(dataset, name) for name in ("n_samples", "layout", "warnings")}
    seconds = estimate_seconds(statistics, params)
    return inherited | {"memory_needed": memory_needed, "estimated_seconds": seconds}


def admit_pending_jobs(context: Context) -> None:
    """Admit or fail the jobs that were accepted while their dataset was still being read."""
    source = aliased(Dataset)
    is_pending = (Task.status == "queued", Task.memory_needed.is_(None))
    query = select(Job, source).join(source, source.id == Job.dataset_id)
    query = query.where(*is_pending, source.status.not_in(ACTIVE_STATUSES))
    with context.database.transaction() as session:
        rows = session.execute(query).all()
    for job, dataset in rows:
        conditions = (Task.id == job.id, *is_pending)
        with context.database.transaction() as session:
            try:
                values = admit_job(session, dataset, Params.parse(job.params))
            except (LoomError, RecordedError) as error:
                fail_tasks(context, session, Failure.from_error(error), *conditions)
                continue
            statement = update(Task).where(*conditions).values(version=Task.version + 1, **values)
            session.execute(statement)
        context.broker.wake("train", job.id)


def fail_unrunnable_jobs(context: Context) -> None:
    """Fail queued jobs that no known worker can run, such as those whose GPU worker stopped."""
    settings = context.settings
    queued = [Task.status == "queued", Task.queue == "train", Task.memory_needed.is_not(None)]
    longest_uptime = select(CurrentTime() - func.min(Worker.started_at))
    with context.database.transaction() as session:
        uptime = session.scalar(longest_uptime.where(Worker.queue == "train")) or 0
        if uptime < settings.lease_seconds:  # Other workers may still be starting.
            return
        if uptime < settings.worker_memory_seconds:  # After an outage, other workers may return.
            queued.append(Task.created_at > CurrentTime() - settings.worker_memory_seconds)
        capacities = list_training_capacities(session)
        query = select(Task.device, Task.memory_needed).where(*queued).distinct()
        for device, memory_needed in session.execute(query).all():
            try:
                check_runnable(capacities, device, memory_needed=memory_needed or 0)
            except ServiceError as error:
                conditions = (Task.device == device, Task.memory_needed == memory_needed)
                fail_tasks(context, session, Failure.from_error(error), *queued, *conditions)
