"""The deep preset: train on the initial clustering's view, then search the codes."""

from dataclasses import replace

from loomsc_core.compute.context import FitContext
from loomsc_core.config import EPOCH_FIELDS, FitConfig, SearchConfig
from loomsc_core.encoders.base import Features
from loomsc_core.sampling.landmarks import Landmarks
from loomsc_core.selection.clustering import Clustering
from loomsc_core.selection.search import search_clusters
from loomsc_core.spectral.cuts import compute_conductances
from loomsc_core.training.train import train_contrastive

# Training may raise conductance c by the factor 1.2 + 10c: least where clusters are separated.
_CONDUCTANCE_SLACK, _CONDUCTANCE_SLOPE = 1.2, 10


def refine_clustering(
    initial: Clustering,
    features: Features,
    landmarks: Landmarks,
    config: FitConfig,
    n_samples: int,
    context: FitContext,
) -> Clustering:
    """Refine a clustering by contrastive training, and apply the user's search constraints.

    Exact subspaces and single clusters are not trained on unless the user gave epochs.

    Parameters
    ----------
    initial : Clustering
        Result of the unconstrained search.
    features : Features
        Features of all landmarks.
    landmarks : Landmarks
        Samples on which the model is fitted.
    config : FitConfig
        Gives the search constraints and the training settings.
    n_samples : int
        Number of input rows.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    Clustering
        Of the trained codes, or of `features` if training was skipped or discarded.
    """
    search = config.search.fill_n_clusters(initial.n_clusters)
    can_improve = initial.partition is not None and initial.n_clusters > 1
    if len(initial.indices) > 2 and (can_improve or config.explicit_fields & set(EPOCH_FIELDS)):
        kept = landmarks.take(initial.indices)
        codes = train_contrastive(kept, initial.features, initial.view, search, config, context)
        with context.enter_stage("searching", 0.5):
            refined = search_clusters(codes, _adapt_to_codes(search), n_samples, context)
        if not _increases_conductance(initial, refined):
            # Training makes clusters of any data, so the evidence for them is the initial search's.
            return replace(
                refined,
                indices=initial.indices,
                has_structure=initial.has_structure,
                ranked_counts=initial.ranked_counts,
            )
        message = "Training split clusters that were clearly separated, so it was discarded."
        context.warn("training_discarded", message)
    if config.search == config.initial_search:
        return initial
    with context.enter_stage("searching", 0.5):
        untrained = search_clusters(features, search, n_samples, context)
    return replace(untrained, ranked_counts=initial.ranked_counts)


def _adapt_to_codes(search: SearchConfig) -> SearchConfig:
    """Default to the affine geometry, as the contrastive term makes each cluster a cloud."""
    if search.affinity == "quadratic":
        return search
    geometry = "affine" if search.geometry == "auto" else search.geometry
    return replace(search, affinity="sharpened", geometry=geometry)


def _increases_conductance(initial: Clustering, refined: Clustering) -> bool:
    """Return whether the refined clusters have a much higher conductance on the initial graph."""
    if initial.partition is None or refined.partition is None:
        return False
    graph, k = initial.partition.graph, initial.n_clusters
    before, after = (
        compute_conductances(graph.sum_blocks(partition.labels, k)).mean()
        for partition in (initial.partition, refined.partition)
    )
    return bool(after > before * (_CONDUCTANCE_SLACK + _CONDUCTANCE_SLOPE * before) + 1e-4)
