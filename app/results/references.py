"""Numbers, names and the summary of a fit's match to its reference. It needs no server."""

from collections.abc import Iterable, Mapping
from typing import Any

from loomsc_core.comparison import ReferenceMatch
from loomsc_core.explanations import ClusterExplanation

_STATUSES = ("matched", "shifted", "new", "gone")


def number_empty_clusters(match: ReferenceMatch, labels: Iterable[int]) -> None:
    """Give an unused number to each of `labels` that `match` lacks: its members are outliers."""
    for label in labels:
        if label not in match.numbering:
            match.numbering[label] = match.next_label
            match.next_label += 1


def inherit_generated_names(
    explanations: list[ClusterExplanation], match: ReferenceMatch, names: Mapping[int, str]
) -> None:
    """Give matched clusters the reference's generated `names`, and keep all names distinct.

    A shifted cluster inherits no name, since it may now be untrue.
    """
    inherited = {x: names[x] for x in _list_labels(match, "matched") if x in names}
    for explanation in explanations:
        if explanation.label in inherited:
            explanation.name = inherited[explanation.label]
        elif explanation.name in inherited.values():
            explanation.name += f" ({explanation.label})"


def summarize_match(match: ReferenceMatch, method: str, names: Mapping[int, str]) -> dict[str, Any]:
    """Return the value of `Job.reference` without `job_id`. `names` are the reference's."""
    return {
        "matched_by": method,
        **{status: _list_labels(match, status) for status in _STATUSES},
        "clusters": [x.model_dump() | {"name": names.get(x.label)} for x in match.clusters],
        "next_label": match.next_label,
    }


def _list_labels(match: ReferenceMatch, status: str) -> list[int]:
    return [cluster.label for cluster in match.clusters if cluster.status == status]
