"""The handler of dataset tasks, and the dataset access that all handlers share."""

from pathlib import Path

from app.datasets.previews import build_preview
from app.db.models import Dataset, Job
from app.storage.filenames import PREVIEW_FILE
from app.tasks.queries import get_result_prefix, get_task
from app.tasks.quotas import check_storage_quota
from loomsc_core import readers, validation
from worker.attempt import Attempt, TaskOutput
from worker.handlers.sources import fetch_file


def read_dataset(attempt: Attempt, scratch: Path) -> TaskOutput:
    """Convert an upload to a stored dataset.

    Parameters
    ----------
    attempt : Attempt
        The running attempt, which holds the task.
    scratch : Path
        An empty directory for output files, deleted after the attempt.

    Returns
    -------
    TaskOutput
        The dataset's files, statistics and layout.
    """
    context, task = attempt.context, attempt.task
    dataset = read_upload(attempt, scratch)
    paths = dataset.save(directory := _make_subdirectory(scratch, "saved"))
    if len(dataset.samples.shape) == 2:  # Images have thumbnails instead.
        paths.append(directory / PREVIEW_FILE)
        preview = build_preview(directory, dataset.reading)
        paths[-1].write_text(preview.model_dump_json(), encoding="utf-8")
    with context.database.transaction() as session:  # A file may decode to many times its size.
        added_bytes = sum(path.stat().st_size for path in paths) - task.n_bytes
        if added_bytes > 0:
            check_storage_quota(context, session, added_bytes, owner=task.owner)
    values = summarize_dataset(dataset) | {
        "statistics": validation.compute_statistics(dataset.samples).model_dump(),
        "reading": dataset.reading.model_dump(),
        "layout": dataset.layout.model_dump(),
    }
    return TaskOutput(paths, values)


def read_upload(
    attempt: Attempt, scratch: Path, reference_layout: readers.Layout | None = None
) -> readers.Dataset:
    """Parse the uploaded file of the attempt's task.

    Parameters
    ----------
    attempt : Attempt
        The running attempt, which holds the task.
    scratch : Path
        An empty directory for output files, deleted after the attempt.
    reference_layout : readers.Layout, optional
        The columns and shape to match, for a prediction.

    Returns
    -------
    readers.Dataset
        The parsed samples, possibly memory-mapped from `scratch`.
    """
    context, task = attempt.context, attempt.task
    attempt.progress.advance("reading")
    return readers.read(
        fetch_file(attempt, scratch),
        folder=_make_subdirectory(scratch, "reading"),
        filename=task.filename,
        options=readers.ReadOptions.parse(task.options or {}),
        limits=context.settings,
        like=reference_layout,
    )


def summarize_dataset(dataset: readers.Dataset) -> dict[str, object]:
    """Return the column values that every task derives from its samples."""
    return {
        "n_samples": dataset.samples.shape[0],
        "has_ids": dataset.ids is not None,
        "warnings": [warning.model_dump() for warning in dataset.warnings],
    }


def get_dataset_directory(attempt: Attempt, job: Job | None = None) -> Path:
    """Return the local directory of the dataset of `job`, or of the attempt's task."""
    context, task = attempt.context, job or attempt.task
    attempt.progress.advance("loading")
    source = get_task(context, Dataset, owner=task.owner, task_id=task.dataset_id or "")
    return context.storage.get_directory(get_result_prefix(source))


def _make_subdirectory(scratch: Path, name: str) -> Path:
    (scratch / name).mkdir()
    return scratch / name
