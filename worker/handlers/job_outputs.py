"""From a fit to a job's result: reference matching, diagnostics, explanations and files."""

import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from app.results.explanations import explain_result, save_explanations
from app.results.files import ROWS_FILE, ResultFiles
from app.results.training_records import build_record, copy_with_record
from app.storage.filenames import MODEL_FILE
from loomsc_core import readers
from loomsc_core.result import Result
from worker.attempt import Attempt, TaskOutput
from worker.handlers.job_inputs import JobInput
from worker.handlers.references import ReferenceMatcher

if TYPE_CHECKING:
    from loomsc_core.fit_result import FitResult


def build_output(
    attempt: Attempt,
    fit: "FitResult",
    job_input: JobInput | None,
    matcher: ReferenceMatcher | None,
    scratch: Path,
    unchanged_files: Mapping[str, Path] | None = None,
) -> TaskOutput:
    """Describe a fit, and write the result and the model.

    Parameters
    ----------
    attempt : Attempt
        The running attempt, which holds the job.
    fit : FitResult
        With clusters numbered by size.
    job_input : JobInput | None
        The samples; None for a recut whose dataset was deleted, which gets no explanations.
    matcher : ReferenceMatcher | None
        Renumbers and names the clusters, if the job has a reference.
    scratch : Path
        The directory for output files.
    unchanged_files : Mapping[str, Path], optional
        By name, stored files that are linked instead of written.

    Returns
    -------
    TaskOutput
        The files, the job's columns, and the stage timings. `warnings` holds only the fit's.
    """
    from loomsc_core import diagnostics, persistence, recut

    attempt.progress.advance("diagnostics")
    reference = None
    if matcher:
        labels = sorted(fit.model.numbering.tolist())
        reference = matcher.match_labels(fit.build_prediction().labels, labels)
        fit = recut.renumber_fit(fit, [reference.match.numbering[label] for label in labels])
    dataset = job_input.dataset if job_input else None
    result = diagnostics.explain(fit, dataset.labels if dataset else None)

    started_at = time.monotonic()
    explanations = explain_result(result, dataset)
    timings = result.report.diagnostics.timings
    timings["explaining"] = time.monotonic() - started_at
    values: dict[str, Any] = result.report.model_dump(include={"resolved", "summary", "warnings"})
    if reference:
        values["cluster_names"] = reference.inherit_names(explanations)
        values["reference"] = reference.summarize()

    links = unchanged_files or {}
    arrays = {name: x for name, x in result.arrays.items() if f"{name}.npy" not in links}
    paths = [*Result(result.report, arrays).save(scratch), save_explanations(scratch, explanations)]
    summary = result.report.summary
    files = ResultFiles(scratch.joinpath, summary.n_samples, has_ids=False)
    layout = dataset.layout if dataset else readers.Layout.model_validate(attempt.task.layout)
    record = build_record(files, layout, summary.n_outliers, values.get("reference"))
    persistence.save_model(fit.model, scratch / "model")
    copy_with_record(scratch / "model", scratch / MODEL_FILE, record)
    paths.append(scratch / MODEL_FILE)
    paths += [_link_file(path, scratch / name) for name, path in links.items()]
    return TaskOutput(paths, values, timings)


def save_sample_ids(job_input: JobInput, scratch: Path) -> list[Path]:
    """Write the ids and a split's rows into the result, so that it outlives the dataset."""
    ids, ids_path = job_input.dataset.ids, scratch / readers.IDS_FILE
    if ids is None:
        return []
    if job_input.rows is None:
        return [_link_file(job_input.directory / readers.IDS_FILE, ids_path)]
    np.save(scratch / ROWS_FILE, job_input.rows)
    return [readers.save_ids(ids_path, ids), scratch / ROWS_FILE]


def _link_file(source: Path, target: Path) -> Path:
    """Give an immutable stored file a second name, which outlives the first."""
    try:
        os.link(source, target)
    except OSError:  # A file system without hard links.
        shutil.copyfile(source, target)
    return target
