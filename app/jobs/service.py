"""Creating and cancelling jobs, and reading their training history."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.auth.callers import Caller
from app.context import Context
from app.db.models import Dataset, Job, Task, TrainingPoint, generate_id
from app.errors import ServiceError
from app.jobs.admission import admit_job
from app.jobs.schemas import Convergence, JobOptions, JobSource
from app.jobs.webhook_urls import validate_webhook_url
from app.tasks.forecasts import forecast_queue
from app.tasks.idempotency import Idempotency, find_replayed_task
from app.tasks.lifecycle import add_task, finish_tasks
from app.tasks.queries import find_task, get_result_prefix
from app.tasks.quotas import check_queue_quota
from app.tasks.workers import check_runnable, list_training_capacities
from loomsc_core.errors import InputError
from loomsc_core.params import Params
from loomsc_core.readers.schema import ReadOptions


def parse_fields(
    fields: Mapping[str, Any], *, has_file: bool = True
) -> tuple[Params, JobOptions, ReadOptions]:
    """Split a request's fields into parameters, job options and read options.

    Parameters
    ----------
    fields : Mapping[str, Any]
        The fields of the body and the query. Empty strings count as absent.
    has_file : bool, optional
        If False, read options are rejected.

    Returns
    -------
    tuple[Params, JobOptions, ReadOptions]
        The validated parameters and options.
    """
    values = {name: value for name, value in fields.items() if value != ""}  # Blank form fields.
    job_options = JobOptions.pop_from(values)
    options = {name: values.pop(name) for name in ReadOptions.model_fields if name in values}
    if options and not has_file:
        name = next(iter(options))
        message = f"{name} is a read option. Pass it when you upload the dataset."
        raise ServiceError("invalid_request", message, name)
    other_names = [*ReadOptions.model_fields, *JobOptions.model_fields, "dataset_id"]
    for name in values.keys() - Params.model_fields.keys():  # Params only suggests its own names.
        for match in get_close_matches(name, other_names, cutoff=0.8):
            message = f"Unknown parameter {name!r}. Did you mean {match!r}?"
            raise InputError("unknown_parameter", message, name)
    return Params.parse(values), job_options, ReadOptions.parse(options)


@dataclass(frozen=True)
class JobSubmission:
    """A caller's request for a job, which can be checked before its dataset exists."""

    caller: Caller
    params: Params
    idempotency: Idempotency | None = None
    options: JobOptions = field(default_factory=JobOptions)

    def precheck(self) -> Job | None:
        """Return the job of a replayed request, or run the checks that need no dataset."""
        with self.caller.context.database.transaction() as session:
            if (job := self._precheck(session)) is None:
                self._check_device(session)
            return job

    def create_job(self, dataset_id: str) -> Job:
        """Insert and queue the job.

        If the dataset is still being read, `admit_pending_jobs` validates the job later.

        Parameters
        ----------
        dataset_id : str
            One of the caller's datasets.

        Returns
        -------
        Job
            The new job, or the existing one if the request replays an idempotency key.
        """

        def build_columns(session: Session) -> dict[str, Any]:
            dataset = find_task(session, Dataset, owner=self.caller.owner, task_id=dataset_id)
            return self._build_training_columns(session, dataset)

        return self._insert_job(build_columns)

    def create_derived_job(self, source: JobSource) -> Job:
        """Insert and queue a recut or a split.

        A recut runs on the light queue, and needs only the source job's result. A split is a
        training job on the source job's dataset.

        Parameters
        ----------
        source : JobSource
            Names one of the caller's jobs.

        Returns
        -------
        Job
            The new job, or the existing one if the request replays an idempotency key.

        Raises
        ------
        ServiceError
            With code `not_finished` or `no_result`, or `dataset_deleted` for a split.
        """

        def build_columns(session: Session) -> dict[str, Any]:
            job = find_task(session, Job, owner=self.caller.owner, task_id=source.job_id)
            get_result_prefix(job)
            if source.kind == "split":
                columns = self._build_training_columns(session, find_job_dataset(session, job))
            else:
                inherited = ("dataset_id", "filename", "layout", "n_samples", "has_ids")
                columns = {name: getattr(job, name) for name in inherited}
                columns |= {"queue": "light", "memory_needed": 0}
            return columns | {"source": source.model_dump()}

        return self._insert_job(build_columns)

    def _insert_job(self, build_columns: Callable[[Session], dict[str, Any]]) -> Job:
        context, owner, idempotency = self.caller.context, self.caller.owner, self.idempotency
        with context.database.transaction(lock=owner) as session:
            if existing := self._precheck(session):
                return existing
            job = Job(
                id=generate_id(),
                owner=owner,
                params=self.params.model_dump(exclude_unset=True),
                idempotency_key=idempotency.key if idempotency else None,
                fingerprint=idempotency.fingerprint if idempotency else None,
                **self.options.model_dump(),
                **build_columns(session),
            )
            add_task(context, session, job)
            for task, position, start_at in forecast_queue(context, session, job.queue):
                if task.id == job.id:  # `refresh_forecasts` updates the other jobs.
                    job.queue_position, job.estimated_start_at = position, start_at
        if job.memory_needed is not None:
            context.broker.wake(job.queue, job.id)
        return job

    def _build_training_columns(self, session: Session, dataset: Dataset) -> dict[str, Any]:
        self._check_device(session)
        return {
            "queue": "train",
            "device": self.params.device,
            "dataset_id": dataset.id,
            "filename": dataset.filename,
            **({} if dataset.is_active else admit_job(session, dataset, self.params)),
        }

    def _precheck(self, session: Session) -> Job | None:
        owner = self.caller.owner
        if job := find_replayed_task(session, Job, owner=owner, idempotency=self.idempotency):
            return job
        check_queue_quota(self.caller.context, session, Job, owner=owner)
        if self.options.webhook_url is not None:
            validate_webhook_url(self.caller.context.settings, self.options.webhook_url)
        if self.options.reference_job_id is not None:
            _check_reference(session, self.options.reference_job_id, owner=owner)
        return None

    def _check_device(self, session: Session) -> None:
        check_runnable(list_training_capacities(session), self.params.device, memory_needed=0)


def _check_reference(session: Session, job_id: str, *, owner: str) -> None:
    """Raise unless `job_id` is a job of `owner` that succeeded."""
    try:
        get_result_prefix(find_task(session, Job, owner=owner, task_id=job_id))
    except ServiceError as error:
        message = f"reference_job_id: {error.message}"
        raise ServiceError(error.code, message, "reference_job_id") from None


def find_job_dataset(session: Session, job: Job) -> Dataset:
    """Load the dataset of `job`, or raise `dataset_deleted`."""
    dataset = session.get(Dataset, job.dataset_id)
    if dataset is None:
        message = "This needs the job's dataset, which was deleted. Upload it and run a new job."
        raise ServiceError("dataset_deleted", message)
    return dataset


def cancel_job(caller: Caller, job_id: str) -> Job:
    """Cancel a job immediately. Its worker stops at the next lease renewal.

    Parameters
    ----------
    caller : Caller
        The authenticated sender.
    job_id : str
        One of the caller's jobs.

    Returns
    -------
    Job
        The cancelled job.

    Raises
    ------
    ServiceError
        With code `not_found` or `already_ended`.
    """
    with caller.context.database.transaction() as session:
        job = find_task(session, Job, owner=caller.owner, task_id=job_id)
        finish_tasks(caller.context, session, Task.id == job_id, status="cancelled")
        session.refresh(job)
    if job.status != "cancelled":
        raise ServiceError("already_ended", f"The job has already {job.status}.")
    return job


def load_convergence(context: Context, *, job: Job) -> Convergence:
    """Return the job's training history, from its result or from its training points."""
    if job.result is not None:
        diagnostics = context.storage.get_file(job.result, "diagnostics.json")
        return Convergence.model_validate_json(diagnostics.read_bytes())
    query = select(TrainingPoint).where(TrainingPoint.job_id == job.id)
    series: dict[str, list[Any]] = {"pretrain": [], "joint": [], "snapshot": []}
    for point in context.database.fetch_all(query.order_by(TrainingPoint.epoch)):
        series[point.series].append(point.value)
    epochs = series["pretrain"] + series["joint"]
    return Convergence(convergence=epochs, snapshots=series["snapshot"])
