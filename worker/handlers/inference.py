"""Applying a stored job's model to samples that were read independently of that job."""

import io
from functools import lru_cache, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING
from zipfile import ZipFile

from PIL import Image

from app.db.models import Job
from app.errors import ServiceError
from app.results.export import iterate_source_rows
from app.storage.base import Storage
from app.storage.filenames import MODEL_FILE
from app.tasks.queries import get_result_prefix
from loomsc_core import readers
from loomsc_core.errors import InputError
from loomsc_core.result import Prediction
from loomsc_core.samples import Array, Samples, compute_feature_means
from worker.attempt import Attempt
from worker.handlers.datasets import get_dataset_directory
from worker.handlers.job_inputs import JobInput
from worker.monitor import JobMonitor

if TYPE_CHECKING:
    from loomsc_core.model.model import Model

_MODEL_CACHE_SIZE = 8
_TYPING_FIELDS = {"columns", "column_schemas", "date_orders", "literal_tokens"}


def load_job_model(storage: Storage, job: Job, device: str = "cpu") -> "Model":
    """Return the model of `job`. Only models on the CPU are cached, as GPU memory is for fits."""
    load = _load_model if device == "cpu" else _load_model.__wrapped__
    return load(storage, get_result_prefix(job), device)


def predict_samples(
    attempt: Attempt, job: Job, samples: Samples, missing: str | None = None
) -> Prediction:
    """Label samples with the model of `job`. No sample's result depends on the others.

    Parameters
    ----------
    attempt : Attempt
        The running attempt, on whose device the model runs.
    job : Job
        A job that succeeded.
    samples : Samples of shape (n_samples, ...)
        With the job's columns. NaN is a missing value.
    missing : str, optional
        The `missing` option; by default, that of the job's dataset.

    Returns
    -------
    Prediction
        With the job's cluster numbers.
    """
    from loomsc_core.inference import apply_model

    model = load_job_model(attempt.context.storage, job, attempt.device)
    missing = missing or readers.Layout.model_validate(job.layout).missing
    compute_means = partial(_compute_training_means, attempt, job)
    return apply_model(model, samples, missing, _LivenessMonitor(attempt), compute_means)


def conform_dataset(
    attempt: Attempt, source: JobInput, job: Job, scratch: Path, rows: Array | None = None
) -> Samples:
    """Return a stored dataset's samples as if its file had been sent to the predict of `job`.

    Parameters
    ----------
    attempt : Attempt
        The running attempt, whose task names the dataset.
    source : JobInput
        The dataset.
    job : Job
        The job whose columns and types are expected.
    scratch : Path
        A directory from which the result may be memory-mapped.
    rows : Array, optional
        The rows of the whole dataset to return, ascending; all by default.

    Raises
    ------
    ServiceError
        With code `column_mismatch`.
    """
    dataset, layout = source.whole_dataset, readers.Layout.model_validate(job.layout)
    actual, expected = dataset.layout.columns, layout.columns
    index_by_name = {name: index for index, name in enumerate(actual or ())}
    has_columns = actual is None or all(name in index_by_name for name in expected or ())
    is_typed = bool(dataset.layout.column_schemas or layout.column_schemas)
    typings = [x.model_dump(include=_TYPING_FIELDS) for x in (dataset.layout, layout)]
    is_table = dataset.samples.ndim == 2
    if is_table and expected and (not has_columns or (is_typed and typings[0] != typings[1])):
        # Types are inferred per file, so a few rows can get other types than the training data.
        table = readers.SourceTable.open(source.directory)
        return _read_again(attempt, table, layout, scratch, rows)
    shapes = dataset.layout.sample_shape, layout.sample_shape
    if dataset.reading.id_column == "file names" and len(shapes[1]) > 1 and shapes[0] != shapes[1]:
        # The size and the color mode of an archive's images are also chosen per file.
        return _read_images_again(attempt, dataset.samples, layout, scratch, rows)
    is_own = attempt.task.dataset_id == job.dataset_id
    samples = dataset.samples if is_own else dataset.restore_missing()  # It has its own means.
    samples = samples if rows is None else samples[rows]
    if actual is None or expected is None or actual == expected:
        return samples
    _check_columns(list(index_by_name), expected)
    return samples.reshape(samples.shape[0], -1)[:, [index_by_name[name] for name in expected]]


class _LivenessMonitor(JobMonitor):
    """Keeps a long prediction from counting as stalled, without changing the task's progress."""

    def progress(self, stage: str, fraction: float) -> None:
        super().progress("predicting", 0)


def _check_columns(actual: list[str], expected: list[str]) -> None:
    available = set(actual)
    if missing := [name for name in expected if name not in available]:
        message = f"The dataset lacks the column {missing[0]!r:.60}, which the job clustered."
        raise ServiceError("column_mismatch", message, "dataset_id")


def _read_again(
    attempt: Attempt,
    table: readers.SourceTable,
    layout: readers.Layout,
    scratch: Path,
    rows: Array | None,
) -> Samples:
    """Pass the cells of the columns of `layout` through the readers, which type them like it."""
    import pyarrow as pa

    columns, directory = layout.columns or [], Path(mkdtemp(dir=scratch))
    _check_columns(table.column_names, columns)
    chunks = (chunk.select(columns) for chunk in iterate_source_rows(table, rows))
    path, first_chunk = directory / "table.arrow", next(chunks)
    with pa.ipc.new_file(path, first_chunk.schema) as writer:
        writer.write_table(first_chunk)
        for chunk in chunks:
            writer.write_table(chunk)
    options = readers.ReadOptions(missing="auto")  # The dataset was accepted with its own option.
    like = layout.model_copy(update={"header": True, "transposed": False, "key": None})
    limits = attempt.context.settings
    return readers.read(path, folder=directory, options=options, limits=limits, like=like).samples


def _read_images_again(
    attempt: Attempt, images: Array, layout: readers.Layout, scratch: Path, rows: Array | None
) -> Samples:
    """Pass decoded images through the readers, which convert them to the shape of `layout`."""
    directory, limits = Path(mkdtemp(dir=scratch)), attempt.context.settings
    with ZipFile(path := directory / "images.zip", "w") as archive:
        for row in range(len(images)) if rows is None else rows.tolist():
            output = io.BytesIO()
            Image.fromarray(images[row]).save(output, "TIFF")  # Lossless at any bit depth.
            archive.writestr(f"{row:010}.tiff", output.getvalue())
    return readers.read(path, folder=directory, limits=limits, like=layout).samples


def _compute_training_means(attempt: Attempt, job: Job) -> Array:
    try:
        samples = readers.Dataset.open(get_dataset_directory(attempt, job)).samples
    except ServiceError as error:
        raise InputError(
            "missing_value",
            "The samples have missing values, but this job's model predates stored training "
            "means and its dataset is deleted. Fill the values, or run the job again.",
        ) from error
    return compute_feature_means(samples)


@lru_cache(maxsize=_MODEL_CACHE_SIZE)
def _load_model(storage: Storage, prefix: str, device: str) -> "Model":
    from loomsc_core.compute.devices import resolve_device
    from loomsc_core.persistence import load_model

    return load_model(storage.get_file(prefix, MODEL_FILE), resolve_device(device))
