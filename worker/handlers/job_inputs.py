"""The samples of a job: its dataset, or for a split the rows of one cluster."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from app.db.models import Job
from app.tasks.queries import get_task
from loomsc_core import readers
from loomsc_core.readers.dataset import get_matrix, replace_matrix
from loomsc_core.samples import Array, Samples
from worker.attempt import Attempt

_COPY_BYTES = 2**25  # Selected rows go to a file in chunks of this size, which bounds the memory.


@dataclass(frozen=True)
class JobInput:
    """A stored dataset, and the part of it that a task uses."""

    directory: Path
    whole_dataset: readers.Dataset
    dataset: readers.Dataset  # Its samples, ids and labels are those of `rows`.
    rows: Array | None  # Ascending; None for all rows.


def get_related_job(attempt: Attempt, job_id: str) -> Job:
    """Load the source or the reference of the attempt's task."""
    return get_task(attempt.context, Job, owner=attempt.task.owner, task_id=job_id)


def open_input(directory: Path, rows: Array | None, scratch: Path) -> JobInput:
    """Open the dataset in `directory`, reduced to `rows`, whose copy is mapped from `scratch`."""
    dataset = whole_dataset = readers.Dataset.open(directory)
    if rows is not None:
        dataset = replace(
            dataset,
            samples=_copy_rows(dataset.samples, rows, scratch / "selected.npy"),
            ids=rows if dataset.ids is None else dataset.ids[rows],
            labels=None if dataset.labels is None else dataset.labels[rows],
        )
    return JobInput(directory, whole_dataset, dataset, rows)


def _copy_rows(samples: Samples, rows: Array, path: Path) -> Samples:
    matrix = get_matrix(samples)
    if not isinstance(matrix, np.ndarray):
        return matrix[rows]
    copy = np.lib.format.open_memmap(path, "w+", matrix.dtype, (len(rows), *matrix.shape[1:]))
    chunk_size = max(1, _COPY_BYTES // matrix[0].nbytes)
    for start in range(0, len(rows), chunk_size):
        copy[start : start + chunk_size] = matrix[rows[start : start + chunk_size]]
    return replace_matrix(samples, copy)
