"""The handler of jobs that cut another job's hierarchy at another level."""

from pathlib import Path

import numpy as np

from app.db.models import Job
from app.results.files import ResultFiles
from app.results.service import find_dataset, make_dataset_deleted_error, open_result
from app.results.views import to_notice
from app.tasks.queries import get_result_prefix
from loomsc_core import readers
from loomsc_core.samples import Array
from worker.attempt import Attempt, TaskOutput
from worker.handlers.datasets import get_dataset_directory
from worker.handlers.inference import load_job_model
from worker.handlers.job_inputs import get_related_job, open_input
from worker.handlers.job_outputs import build_output
from worker.handlers.references import create_matcher

# Every other array, the large factor and coordinates included, is linked from the source.
_CHANGED_ARRAYS = {"labels", "confidence", "second_labels", "outlier_scores", "record"}


def recut_job(attempt: Attempt, job: Job, source_id: str, scratch: Path) -> TaskOutput:
    """Regroup the source job's samples, without refitting.

    Parameters
    ----------
    attempt : Attempt
        The running attempt.
    job : Job
        Its task, whose `n_clusters` selects the level.
    source_id : str
        The job whose hierarchy is cut.
    scratch : Path
        An empty directory for output files, deleted after the attempt.

    Returns
    -------
    TaskOutput
        A complete result, which does not depend on the source's files.
    """
    from loomsc_core.fit_result import restore_fit
    from loomsc_core.recut import recut_fit

    context, source = attempt.context, get_related_job(attempt, source_id)
    files, dataset = open_result(context, source), find_dataset(context, job)
    rows = files.find_dataset_rows()
    job_input = open_input(get_dataset_directory(attempt), rows, scratch) if dataset else None
    matcher = create_matcher(attempt, job, job_input, rows, scratch)
    stored_fit = restore_fit(load_job_model(context.storage, source), files.load_array)
    fit = recut_fit(stored_fit, job.params["n_clusters"])

    directory = context.storage.get_directory(get_result_prefix(source))
    arrays = [path for path in directory.glob("*.npy") if path.stem not in _CHANGED_ARRAYS]
    unchanged_files = {path.name: path for path in [*arrays, *directory.glob(readers.IDS_FILE)]}
    output = build_output(attempt, fit, job_input, matcher, scratch, unchanged_files)
    deleted_notice = to_notice(make_dataset_deleted_error()).model_dump()
    warnings = dataset.warnings if dataset else [deleted_notice]
    output.values["warnings"] = warnings + output.values["warnings"]
    if matcher is None:
        output.values["cluster_names"] = _keep_custom_names(files, np.load(scratch / "labels.npy"))
    return output


def _keep_custom_names(source: ResultFiles, labels: Array) -> dict[str, str]:
    """Return the source's custom names of the clusters whose members are the same in `labels`."""
    source_labels, names = source.load_array("labels"), {}
    sizes = np.bincount(labels + 1)[1:]
    for source_label, name in source.custom_names.items():
        members = labels[source_labels == int(source_label)]
        is_together = len(members) > 0 and members.min() == members.max() >= 0
        if is_together and sizes[members[0]] == len(members):
            names[str(members[0])] = name
    return names
