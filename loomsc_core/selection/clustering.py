"""The selected clustering of the landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from loomsc_core.encoders.base import Features
from loomsc_core.factorization.views import View
from loomsc_core.report import Candidate, ScoredCandidate
from loomsc_core.spectral.eigensolver import Eigenpairs
from loomsc_core.spectral.graph import Graph


@dataclass(frozen=True, slots=True)
class Partition:
    """Labels of the landmarks, and their sparse affinity, which never depends on the labels."""

    labels: Tensor
    graph: Graph
    eigenpairs: Eigenpairs
    geometry: str  # With the next two, the parameters that repeat the search.
    width: int
    n_neighbors: int
    memberships: Tensor  # (n_landmarks, k): the soft labels that the head learns.
    support: Tensor  # How far the other candidates agree with each label, from 0 to 1.


@dataclass(frozen=True, slots=True)
class Clustering:
    """A clustering, with every choice that led to it."""

    features: Features  # Of the landmarks that the search kept.
    indices: Tensor  # Of those, among the landmarks that it was given.
    view: View
    route: str
    n_clusters: int
    partition: Partition | None = None  # None for the quadratic affinity, solved on all samples.
    has_structure: bool = True
    ranked_counts: Sequence[Candidate] = ()  # With n_clusters=auto: the best values of k.
    level_labels: Sequence[Tensor] = ()  # Partitions at the other ranked counts.
    tried: Sequence[ScoredCandidate] = ()
