"""What each cluster is, in the terms of the input. Imports neither torch nor scipy."""

from loomsc_core.explanations.clusters import explain_clusters
from loomsc_core.explanations.evidence import explain_sample
from loomsc_core.explanations.schemas import (
    ClusterExplanation,
    Condition,
    Rule,
    SampleEvidence,
    TopFeature,
)

__all__ = [
    "ClusterExplanation",
    "Condition",
    "Rule",
    "SampleEvidence",
    "TopFeature",
    "explain_clusters",
    "explain_sample",
]
