"""Opening a job's result and dataset, and renaming its clusters."""

from functools import partial

from app.auth.callers import Caller
from app.context import Context
from app.datasets.service import get_dataset_prefix
from app.db.models import Dataset, Job, Task
from app.errors import ServiceError
from app.results.files import ResultFiles
from app.results.samples import SampleSource
from app.results.schemas import ClusterView
from app.results.views import describe_clusters, find_cluster, to_notice
from app.tasks.lifecycle import update_task
from app.tasks.queries import find_task, get_result_prefix
from loomsc_core.readers import SourceTable
from loomsc_core.validation import DatasetStatistics


def open_result(context: Context, task: Task) -> ResultFiles:
    """Return the result files of a job or a prediction. Raise unless it succeeded."""
    get_file = partial(context.storage.get_file, get_result_prefix(task))
    custom_names = task.cluster_names if isinstance(task, Job) else None
    return ResultFiles(get_file, task.n_samples or 0, task.has_ids, custom_names or {})


def find_dataset(context: Context, job: Job) -> Dataset | None:
    """Return the dataset of `job`, or None if it was deleted."""
    with context.database.transaction() as session:
        return session.get(Dataset, job.dataset_id)


def make_dataset_deleted_error() -> ServiceError:
    """Return the `dataset_deleted` error, which lists the views that need the dataset."""
    return ServiceError(
        "dataset_deleted",
        "The job's dataset was deleted. Sample values and evidence, thumbnails, export, split and "
        "the explanations of a recut need it. Upload the file again, and run a new job.",
    )


def holds_images(dataset: Dataset) -> bool:
    """Return whether the samples of `dataset` are images, which have no columns."""
    return DatasetStatistics.model_validate(dataset.statistics).is_image


def open_source(context: Context, dataset: Dataset | None) -> SampleSource:
    """Return the table of `dataset`, which is None if it was deleted."""
    if dataset is None:
        return SampleSource(None, [to_notice(make_dataset_deleted_error())])
    if holds_images(dataset):
        return SampleSource(None)
    get_file = partial(context.storage.get_file, get_dataset_prefix(dataset))
    return SampleSource(SourceTable.open(get_file))


def rename_cluster(caller: Caller, job_id: str, *, label: int, name: str | None) -> ClusterView:
    """Set the name of a cluster, which changes the job's version and so every ETag.

    Parameters
    ----------
    caller : Caller
        The authenticated sender.
    job_id : str
        One of the caller's jobs that succeeded.
    label : int
        The cluster.
    name : str | None
        None restores the generated name.

    Returns
    -------
    ClusterView
        The renamed cluster.
    """
    context = caller.context
    files = open_result(context, caller.get_task(Job, job_id))
    cluster = find_cluster(describe_clusters(files).clusters, label)
    with context.database.transaction(lock=caller.owner) as session:
        job = find_task(session, Job, owner=caller.owner, task_id=job_id)
        names = (job.cluster_names or {}) | {str(label): name}
        update_task(session, job, cluster_names={key: x for key, x in names.items() if x})
    return cluster.model_copy(update={"name": name or cluster.generated_name})
