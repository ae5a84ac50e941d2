"""What a candidate generator receives and returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from torch import Tensor

from loomsc_core.candidates.graphs import GraphFamily
from loomsc_core.candidates.space import SearchSpace
from loomsc_core.config import SearchConfig


@dataclass(frozen=True, slots=True)
class GraphCut:
    """The graph that a proposal was cut from, and the cut's score among that route's cuts."""

    family: GraphFamily
    n_neighbors: int
    score: float


@dataclass(frozen=True, slots=True)
class Proposal:
    """A partition of the search rows."""

    route: str  # The generator's key in `GENERATORS`.
    variant: str
    labels: Tensor
    cut: GraphCut | None = None


@dataclass(frozen=True, slots=True)
class Request:
    """What a generator is asked for. A draft only compares values of k, so it must be cheap."""

    n_clusters: int
    search: SearchConfig
    is_draft: bool = False


type CandidateGenerator = Callable[[SearchSpace, Request], Iterable[Proposal]]
