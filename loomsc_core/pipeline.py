"""The whole fit. Data flows one way: samples → landmarks → features Z → factor P → labels."""

from dataclasses import replace
from typing import Any

from loomsc_core.assignment.anchors import fit_anchors, fit_sketch
from loomsc_core.assignment.assign import Assignment, assign_clusters
from loomsc_core.assignment.labels import renumber_by_size
from loomsc_core.assignment.missed_groups import find_missed_rows
from loomsc_core.assignment.projection import project_samples
from loomsc_core.compute import devices
from loomsc_core.compute.context import FitContext
from loomsc_core.config import FitConfig, build_config
from loomsc_core.embedding_cache import EmbeddingCache
from loomsc_core.encoders.registry import encode_landmarks
from loomsc_core.fit_result import FitResult, SearchRecord, assess_samples
from loomsc_core.model.model import Model
from loomsc_core.monitor import Monitor
from loomsc_core.params import Params
from loomsc_core.refinement import refine_clustering
from loomsc_core.samples import (
    Samples,
    TypedTable,
    compute_feature_means,
    get_values,
    list_column_types,
)
from loomsc_core.sampling.deduplication import RowIndex, deduplicate_rows
from loomsc_core.sampling.landmarks import Landmarks, add_landmarks, select_landmarks
from loomsc_core.selection.clustering import Clustering
from loomsc_core.selection.search import search_clusters
from loomsc_core.training.train import TrainedFeatures, train_encoder
from loomsc_core.validation import compute_statistics, validate_params


def fit_samples(
    samples: Samples,
    params: Params,
    monitor: Monitor | None = None,
    feature_names: list[str] | None = None,
    embedding_cache: EmbeddingCache | None = None,
) -> FitResult:
    """Validate the parameters and fit a model, without importing scikit-learn.

    Parameters
    ----------
    samples : Samples of shape (n, d), (n, h, w) or (n, h, w, c)
        Input samples, one per row.
    params : Params
        Parameters as the user gave them.
    monitor : Monitor | None
        Receives progress and checkpoints.
    feature_names : list[str] | None
        Column names to store in the model; a `TypedTable` has its own.
    embedding_cache : EmbeddingCache | None
        Keeps the output of pretrained networks for later fits of the same data.

    Returns
    -------
    FitResult
        The fit, for `diagnostics.explain` and `persistence.save_model`.
    """
    statistics = compute_statistics(samples)
    validate_params(statistics, params)
    config = build_config(params, is_image=statistics.is_image)
    device = devices.resolve_device(params.device)
    columns = samples.columns if isinstance(samples, TypedTable) else None
    if list_column_types(samples) == ["numeric"]:
        samples = get_values(samples)

    def run_fit() -> FitResult:
        return fit_model(samples, config, FitContext(device, params.seed, monitor), embedding_cache)

    fit = devices.run_with_oom_retry(run_fit, device)
    names = [column.name for column in columns] if columns else feature_names
    return replace(fit, model=replace(fit.model, feature_names=names, columns=columns))


def fit_model(
    samples: Samples,
    config: FitConfig,
    context: FitContext,
    embedding_cache: EmbeddingCache | None = None,
) -> FitResult:
    """Run the stages of a fit.

    Parameters
    ----------
    samples : Samples of shape (n_samples, ...)
        Input samples, one per row.
    config : FitConfig
        Result of `build_config`.
    context : FitContext
        Device, random streams and progress reporting.
    embedding_cache : EmbeddingCache | None
        Keeps the output of pretrained networks.

    Returns
    -------
    FitResult
        The fit.
    """
    with context.enter_stage("preparing", 0.002):
        row_index = deduplicate_rows(samples, context)
        landmarks = select_landmarks(samples, row_index, config, context)
    fit = fit_landmarks(samples, row_index, landmarks, config, context, embedding_cache)
    if len(missed := find_missed_rows(samples, fit, config, context)):
        landmarks = add_landmarks(landmarks, missed, samples, row_index, context)
        fit = fit_landmarks(samples, row_index, landmarks, config, context, embedding_cache)
    return fit


def fit_landmarks(
    samples: Samples,
    row_index: RowIndex,
    landmarks: Landmarks,
    config: FitConfig,
    context: FitContext,
    embedding_cache: EmbeddingCache | None,
) -> FitResult:
    """Encode and cluster the landmarks, then extend the result to all samples."""
    search = config.initial_search.fill_n_clusters(landmarks.implied_n_clusters)
    time_fraction = 0.005 if config.trains_encoder or config.refines else 0.2
    features = encode_landmarks(landmarks, config, context, time_fraction, embedding_cache)
    if config.trains_encoder:
        features = train_encoder(features, search, config, context)
    with context.enter_stage("searching", 0.05 if config.refines else 0.5):
        clustering = search_clusters(features, search, samples.shape[0], context)
    if config.refines:
        clustering = refine_clustering(
            clustering, features, landmarks, config, samples.shape[0], context
        )
    landmarks = landmarks.take(clustering.indices)
    sketch = fit_sketch(clustering.features.values, context)
    rows, coordinates = project_samples(samples, row_index, landmarks, clustering, sketch, context)
    assignment = assign_clusters(rows, landmarks, clustering, config.search.solver, context)
    with context.enter_stage("scoring", 0.9):
        anchors = fit_anchors(coordinates, assignment.picks, landmarks, clustering)
        assessment = assess_samples(anchors, coordinates, assignment.picks, context)
    model = Model(
        samples.shape[1:],
        resolve_params(config, clustering, assignment, context),
        clustering.features.steps,
        assignment.projection,
        assignment.head_fit.head,
        assignment.latent_centroids,
        context.to_tensor(renumber_by_size(row_index.expand(assessment.labels))),
        context.to_tensor(compute_feature_means(samples)),
        allows_missing=samples.ndim == 2,
        sketch=sketch,
        anchors=anchors,
    )
    counts = list(clustering.ranked_counts)
    return FitResult(
        model,
        row_index,
        landmarks.indices,
        clustering.features.values,
        assignment.factor,
        assignment.singular_values,
        clustering.view.signed,
        clustering.partition.graph if clustering.partition else None,
        assignment.head_fit.eigenpairs,
        coordinates,
        assessment.labels,
        assessment,
        SearchRecord(
            has_structure=clustering.has_structure,
            ranked_counts=counts,
            levels=counts,
            tried=clustering.tried,
        ),
        context.log,
    )


def resolve_params(
    config: FitConfig, clustering: Clustering, assignment: Assignment, context: FitContext
) -> dict[str, Any]:
    """Return the parameters that repeat the fit. The completed epochs replace `max_seconds`."""
    features, view, partition = clustering.features, clustering.view, clustering.partition
    if "width" in config.explicit_fields and view.width < (
        config.search.width != "auto" and config.search.width
    ):
        message = (
            f"width={config.search.width} was reduced to {view.width}, the rank of the features."
        )
        context.warn("width_reduced", message)
    epochs = features.epochs if isinstance(features, TrainedFeatures) else {}
    return {
        "n_clusters": clustering.n_clusters,
        "preset": config.preset,
        "seed": context.seed,
        "encoder": features.variant.encoder,
        "width": partition.width if partition else view.width,
        "affinity": "sharpened" if partition else "quadratic",
        "route": clustering.route,
        "outliers": config.outliers,
        "min_cluster_size": config.search.min_cluster_size,
        "scaling": features.variant.scaling,
        "geometry": partition.geometry if partition else view.geometry,
        **({"neighbors": partition.n_neighbors} if partition else {}),
        "solver": assignment.head_fit.solver,
        "seeding": config.training.seeding,
        "pretrain_epochs": epochs.get("pretrain", 0),
        "joint_epochs": epochs.get("joint", 0),
        "learning_rate": config.training.learning_rate,
        "device": str(context.device),
    }
