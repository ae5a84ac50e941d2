"""The registry of explainers, and the explanation of every cluster."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loomsc_core.explanations.base import ClusteredSamples, Explainer
from loomsc_core.explanations.keywords import explain_keywords
from loomsc_core.explanations.markers import explain_markers
from loomsc_core.explanations.names import generate_names
from loomsc_core.explanations.profiles import explain_columns
from loomsc_core.explanations.schemas import MAX_TOP_FEATURES, ClusterExplanation
from loomsc_core.explanations.strata import Strata
from loomsc_core.samples import Samples, TypedTable

EXPLAINERS: tuple[Explainer, ...] = (explain_columns, explain_keywords, explain_markers)


def explain_clusters(
    samples: Samples,
    labels: ArrayLike,
    *,
    feature_names: Sequence[str] | None = None,
    feature_weights: Mapping[str, float] | None = None,
    resolved: Mapping[str, Any] | None = None,
) -> list[ClusterExplanation]:
    """Name each cluster and find its most distinctive features and, for a table, a rule.

    Parameters
    ----------
    samples : Samples
        The input of the fit, in its original units.
    labels : array-like of shape (n_samples,)
        The public labels, which names may contain. They may have gaps; -1 is an outlier.
    feature_names : sequence of str, optional
        The column names of an array. A `TypedTable` has its own.
    feature_weights : mapping of column name to weight, optional
        A column with the weight 0 did not influence the fit, and is left out.
    resolved : mapping, optional
        The resolved parameters of the fit. `scaling="counts"` selects markers.

    Returns
    -------
    list of ClusterExplanation
        By ascending label. Outliers count among the other rows, and get no explanation. Images and
        unnamed embeddings have no features, and names such as "Cluster 3".
    """
    labels = np.asarray(labels, np.int64)
    if labels.shape != samples.shape[:1]:
        raise ValueError(f"labels has shape {labels.shape}, but samples has {samples.shape}.")
    cluster_labels = np.unique(labels[labels >= 0])
    if isinstance(samples, TypedTable):
        feature_names = [column.name for column in samples.columns]
    strata = Strata.from_labels(labels, cluster_labels)
    is_counts = (resolved or {}).get("scaling") == "counts"
    data = ClusteredSamples(samples, strata, feature_names, feature_weights or {}, is_counts)
    has_contrast = np.count_nonzero(strata.sizes) > 1
    findings = [item for explain in EXPLAINERS for item in explain(data)] if has_contrast else []
    features = [
        sorted((f for item in findings for f in item.features[code]), key=lambda f: -f.score)
        for code in range(strata.cluster_count)
    ]
    names = generate_names(cluster_labels.tolist(), features)
    rules = next((item.rules for item in findings if item.rules), [None] * len(names))
    sample_size = min((item.sample_size for item in findings if item.sample_size), default=None)
    return [
        ClusterExplanation(
            label=label,
            name=name,
            top_features=top[:MAX_TOP_FEATURES],
            rule=rule,
            sample_size=sample_size,
        )
        for label, name, top, rule in zip(cluster_labels, names, features, rules, strict=True)
    ]
