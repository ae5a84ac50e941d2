"""`loomsc cluster` in this process."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from app.cli.cluster.local_files import LocalFiles
from app.cli.cluster.local_reference import LocalReference
from app.cli.cluster.schemas import ClusterRequest, ClusterResult
from app.cli.summaries import FitSummary
from app.cli.terminal import ProgressCallback
from app.results.explanations import explain_result, save_explanations
from app.results.files import ResultFiles
from app.results.views import describe_clusters
from app.settings import load_settings
from loomsc_core import readers
from loomsc_core.monitor import Monitor
from loomsc_core.result import Prediction, Result


class _ProgressMonitor(Monitor):
    def __init__(self, on_progress: ProgressCallback) -> None:
        self._on_progress = on_progress

    def progress(self, stage: str, fraction: float) -> None:
        self._on_progress(stage, fraction)


def cluster_locally(
    request: ClusterRequest, on_progress: ProgressCallback, resources: ExitStack
) -> ClusterResult:
    """Read the source, fit, match any reference, and explain the clusters.

    Parameters
    ----------
    request : ClusterRequest
        The command's arguments.
    on_progress : ProgressCallback
        Called with the stage and the completed fraction.
    resources : ExitStack
        Receives the scratch directory, which must exist until the result's files are written.

    Returns
    -------
    ClusterResult
        The summary, and functions that write the files as the server does.
    """
    scratch = Path(resources.enter_context(TemporaryDirectory(prefix="loomsc-")))
    on_progress("reading", 0)
    options, limits = request.options, load_settings()
    dataset = readers.read(Path(request.source), folder=scratch, options=options, limits=limits)
    on_progress("starting", 0)
    # torch is slow to import, so read errors are reported before importing it.
    from loomsc_core import diagnostics, pipeline

    reference = LocalReference(request, dataset, scratch) if request.reference else None
    monitor, names = _ProgressMonitor(on_progress), dataset.layout.columns
    fit = pipeline.fit_samples(dataset.samples, request.params, monitor, names)
    on_progress("diagnostics", 0.99)
    if reference:
        fit = reference.renumber_fit(fit)
    result = diagnostics.explain(fit, dataset.labels)
    explanations = explain_result(result, dataset)
    if reference:
        reference.inherit_names(explanations)
    files = _save_result(result, dataset, scratch / "result")
    save_explanations(scratch / "result", explanations)
    summary = FitSummary(
        summary=result.report.summary,
        clusters=describe_clusters(files).clusters,
        resolved=result.report.resolved,
        warnings=dataset.warnings + result.report.warnings,
        reference=reference.summarize() if reference else None,
    )
    writer = LocalFiles(request, summary, dataset, fit.model, files, scratch)
    return ClusterResult(
        fit=summary,
        sample_shape=dataset.samples.shape[1:],
        encode_labels=writer.encode_labels,
        save_model=writer.save_model,
        save_report=writer.save_report,
        save_export=writer.save_export,
    )


def _save_result(result: Result, dataset: readers.Dataset, directory: Path) -> ResultFiles:
    """Store the result as a job does, without the large arrays that only neighbors need."""
    directory.mkdir()
    arrays = {name: x for name, x in result.arrays.items() if name in Prediction._fields}
    Result(result.report, arrays).save(directory)
    if dataset.ids is not None:
        readers.save_ids(directory / readers.IDS_FILE, dataset.ids)
    return ResultFiles(directory.joinpath, dataset.samples.shape[0], dataset.ids is not None)
