"""The handler of prediction tasks."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import orjson

from app.db.models import Job, Prediction
from app.predictions.samples import ARRAY_OPTION, CELLS_OPTION, convert_to_records
from app.results.files import DRIFT_FILE
from app.results.service import open_result
from app.storage.filenames import UPLOAD_FILE
from loomsc_core import readers
from loomsc_core.comparison import Drift, measure_drift
from loomsc_core.samples import Array
from worker.attempt import Attempt, TaskOutput
from worker.handlers.datasets import get_dataset_directory, read_upload, summarize_dataset
from worker.handlers.inference import conform_dataset, predict_samples
from worker.handlers.job_inputs import get_related_job, open_input


def predict_labels(attempt: Attempt, scratch: Path) -> TaskOutput:
    """Label a dataset, JSON samples or an uploaded file with the job's model.

    Parameters
    ----------
    attempt : Attempt
        The running attempt, which holds the task.
    scratch : Path
        An empty directory for output files, deleted after the attempt.

    Returns
    -------
    TaskOutput
        The arrays of the prediction, its drift and its ids.
    """
    task = attempt.task
    assert isinstance(task, Prediction)
    job = get_related_job(attempt, task.job_id)
    dataset = _load_samples(attempt, job, scratch)
    attempt.progress.advance("predicting")
    prediction = predict_samples(attempt, job, dataset.samples, (task.options or {}).get("missing"))
    arrays = prediction._asdict()
    if np.isnan(prediction.outlier_scores).all():  # A model of release 0.1 gives none.
        del arrays["outlier_scores"]
    paths = [scratch / f"{name}.npy" for name in arrays]
    for path, array in zip(paths, arrays.values(), strict=True):
        np.save(path, array)
    drift = _measure_drift(attempt, job, prediction.labels, prediction.outlier_scores)
    paths.append(scratch / DRIFT_FILE)
    paths[-1].write_bytes(drift.model_dump_json().encode())
    if dataset.ids is not None:
        paths.append(readers.save_ids(scratch / readers.IDS_FILE, dataset.ids))
    return TaskOutput(paths, summarize_dataset(dataset))


def _load_samples(attempt: Attempt, job: Job, scratch: Path) -> readers.Dataset:
    task, context = attempt.task, attempt.context
    layout = readers.Layout.model_validate(job.layout)
    if task.dataset_id:
        source = open_input(get_dataset_directory(attempt), None, scratch)
        return replace(source.dataset, samples=conform_dataset(attempt, source, job, scratch))
    fields = {ARRAY_OPTION: True} if task.options is None else task.options  # None in release 0.1.
    if not fields.keys() & {ARRAY_OPTION, CELLS_OPTION}:
        return read_upload(attempt, scratch, reference_layout=layout)
    upload = context.storage.get_file(task.upload_prefix, UPLOAD_FILE)
    if ARRAY_OPTION in fields:
        return readers.Dataset(np.load(upload), readers.Reading(format="json"), layout)
    records = convert_to_records(orjson.loads(upload.read_bytes()), layout.columns)
    (path := scratch / "records.json").write_bytes(orjson.dumps(records))
    options = readers.ReadOptions.parse(fields | {CELLS_OPTION: ""})  # Blank means absent.
    return readers.read(path, folder=scratch, options=options, limits=context.settings, like=layout)


def _measure_drift(attempt: Attempt, job: Job, labels: Array, outlier_scores: Array) -> Drift:
    sizes = open_result(attempt.context, job).load_sizes()
    return measure_drift(labels, outlier_scores, sizes, (job.summary or {}).get("n_outliers"))
