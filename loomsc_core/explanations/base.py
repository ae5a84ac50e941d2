"""The input and output that all explainers share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from loomsc_core.explanations.schemas import Rule, TopFeature
from loomsc_core.explanations.strata import Strata
from loomsc_core.samples import Samples, TypedTable


@dataclass(frozen=True, slots=True)
class ClusteredSamples:
    samples: Samples
    strata: Strata
    feature_names: Sequence[str] | None
    feature_weights: Mapping[str, float]
    is_counts: bool

    @property
    def matrix(self) -> Samples:
        """The samples as a dense or sparse array."""
        return self.samples.values if isinstance(self.samples, TypedTable) else self.samples

    def is_feature_used(self, name: str) -> bool:
        """Return whether a feature influenced the fit. Only such features explain a cluster."""
        return self.feature_weights.get(name, 1) > 0


@dataclass(frozen=True, slots=True)
class Findings:
    """One explainer's results, each by cluster index."""

    features: Sequence[Sequence[TopFeature]]
    sample_size: int | None
    rules: Sequence[Rule | None] | None = None


# Returns nothing for a kind of data that it does not handle.
type Explainer = Callable[[ClusteredSamples], list[Findings]]
