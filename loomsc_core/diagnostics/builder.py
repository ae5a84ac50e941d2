"""Assembly of the report and the result arrays."""

import numpy as np
from numpy.typing import ArrayLike

from loomsc_core.compute import devices
from loomsc_core.compute.context import FitContext
from loomsc_core.compute.linalg import compute_gram, split_by_group, subtract_identity
from loomsc_core.diagnostics.affinities import Affinity, QuadraticAffinity, SharpenedAffinity
from loomsc_core.diagnostics.clusters import describe_clusters
from loomsc_core.diagnostics.embedding import build_embedding
from loomsc_core.diagnostics.hierarchy import describe_hierarchy
from loomsc_core.diagnostics.warnings import collect_warnings
from loomsc_core.errors import InputError
from loomsc_core.fit_result import FitResult, export_arrays
from loomsc_core.model.anchors import OUTLIER_THRESHOLD
from loomsc_core.report import Degrees, Diagnostics, Report, Residuals, Scores, Summary
from loomsc_core.result import Result
from loomsc_core.samples import Array
from loomsc_core.spectral.cuts import compute_conductances
from loomsc_core.spectral.heatmap import build_heatmap


def explain(fit: FitResult, truth: ArrayLike | None) -> Result:
    """Compute the diagnostics of a fit.

    Parameters
    ----------
    fit : FitResult
        The completed fit.
    truth : ArrayLike | None of shape (n_samples,)
        True classes, used only for ACC, NMI and ARI; −1 is not scored.

    Returns
    -------
    Result
        The report, and the arrays that answer neighbor queries.
    """
    context = FitContext(fit.factor.device, fit.model.resolved["seed"])
    return devices.run_with_oom_retry(lambda: _build_result(fit, truth, context), context.device)


def _build_result(fit: FitResult, truth: ArrayLike | None, context: FitContext) -> Result:
    k, prediction, record = fit.n_clusters, fit.build_prediction(), fit.record
    affinity = (
        SharpenedAffinity(fit, fit.graph, context) if fit.graph else QuadraticAffinity(fit, context)
    )
    labels, ranked_counts = prediction.labels, record.ranked_counts
    eigenvalues, blocks = affinity.compute_eigenvalues(), affinity.sum_blocks()
    spectra = [affinity.measure_cluster(members) for members in split_by_group(affinity.labels, k)]
    diagnostics = Diagnostics(
        eigenvalues=eigenvalues,
        eigengap=eigenvalues[k - 1] - [*eigenvalues, 0][k],
        degrees=_summarize_degrees(affinity),
        block_affinity=(blocks / blocks.sum().clamp_min(1e-300)).tolist(),
        connectivity=[spectrum.connectivity for spectrum in spectra],
        conductance=compute_conductances(blocks).tolist(),
        residuals=_compute_residuals(fit, affinity),
        convergence=fit.log.convergence,
        snapshots=fit.log.snapshots,
        timings=fit.log.timings,
        candidates=ranked_counts,
        sampled=affinity.sampled | fit.log.sampled,
        candidates_tried=list(record.tried),
        feature_weights=fit.model.name_feature_weights(),
        self_affinity_share=affinity.self_share,
        scores=None if truth is None else _score_labels(np.asarray(truth), labels),
    )
    clusters = describe_clusters(fit, labels, spectra, diagnostics.conductance)
    heatmap_inputs = (affinity.heatmap_affinity, affinity.heatmap_labels, affinity.heatmap_rows)
    heatmap = build_heatmap(*heatmap_inputs, len(fit.factor))
    heatmap.labels = [clusters[index].label for index in heatmap.labels]
    report = Report(
        resolved=fit.model.resolved,
        warnings=fit.log.warnings + collect_warnings(fit, diagnostics, clusters, spectra),
        summary=Summary(
            n_samples=len(labels),
            n_clusters=k,
            cluster_sizes=[cluster.size for cluster in clusters],
            n_outliers=int((prediction.outlier_scores > OUTLIER_THRESHOLD).sum()),
            candidates=ranked_counts,
            scores=diagnostics.scores,
        ),
        clusters=clusters,
        diagnostics=diagnostics,
        heatmap=heatmap,
        embedding=build_embedding(fit, labels, context),
        hierarchy=describe_hierarchy(fit),
    )
    diagnostics.timings["diagnostics"] = context.elapsed_seconds
    arrays = {
        name: x.astype(np.int32) if x.dtype.kind == "i" else x
        for name, x in prediction._asdict().items()
    }
    return Result(report, arrays | export_arrays(fit))


def _summarize_degrees(affinity: Affinity) -> Degrees:
    degrees = affinity.degrees.numpy(force=True)
    return Degrees(
        min=degrees.min(),
        median=np.median(degrees),
        mean=degrees.mean(dtype=np.float64),
        max=degrees.max(),
        zero_count=affinity.zero_count,
    )


def _compute_residuals(fit: FitResult, affinity: Affinity) -> Residuals:
    eigenpairs = fit.eigenpairs.take_leading(fit.n_clusters)
    gram_error = subtract_identity(compute_gram(eigenpairs.vectors))
    return Residuals(
        orthogonality=float(subtract_identity(affinity.compute_factor_gram()).norm()),
        eigenpair=float(eigenpairs.residuals.max()),
        eigenvector_orthogonality=float(gram_error.abs().max()),
    )


def _score_labels(truth: Array, labels: Array) -> Scores | None:
    from loomsc_core.metrics import scores  # It imports scikit-learn, which takes a second.

    if truth.shape != labels.shape:
        message = f"truth is shaped {truth.shape}, but there are {len(labels)} samples."
        raise InputError("wrong_shape", message)
    is_known = truth != -1
    return scores(truth[is_known], labels[is_known]) if is_known.any() else None
