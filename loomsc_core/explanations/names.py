"""Short cluster names, generated from the top features and distinct among the clusters."""

from collections import Counter
from collections.abc import Sequence

from loomsc_core.explanations.formatting import format_text, format_value, truncate_text
from loomsc_core.explanations.schemas import (
    MAX_NAME_LENGTH,
    CategoryFeature,
    DatetimeFeature,
    NumericFeature,
    TopFeature,
)

_COLUMN_PART_COUNT = 2  # A part such as "high income" is twice as long as a keyword.
_TERM_PART_COUNT = 3
_MIN_RELATIVE_COLUMN_SCORE = 0.5  # Of the best feature; a weaker column would mislead in a name.
_ADJECTIVES = {
    "numeric": {"high": "high", "low": "low", "middle": "mid-range"},
    "datetime": {"high": "late", "low": "early", "middle": "mid-period"},
}


def generate_names(labels: Sequence[int], features: Sequence[Sequence[TopFeature]]) -> list[str]:
    """Return a name per cluster. Clusters whose names collide move on to more specific ones."""
    options = [_list_names(label, top) for label, top in zip(labels, features, strict=True)]
    while True:
        keys = [frozenset(names[0].casefold().split(", ")) for names in options]
        counts = Counter(keys)
        colliding = [o for o, key in zip(options, keys, strict=True) if counts[key] > 1 and o[1:]]
        if not colliding:
            return [names[0] for names in options]
        for names in colliding:
            del names[0]


def _list_names(label: int, features: Sequence[TopFeature]) -> list[str]:
    """Return names from the shortest to the most specific; the last one contains `label`."""
    if not features:
        return [f"Cluster {label}"]
    by_feature: dict[str, list[TopFeature]] = {}
    for feature in features:
        is_strong = feature.score >= _MIN_RELATIVE_COLUMN_SCORE * features[0].score
        if is_strong or _is_term(feature):
            by_feature.setdefault(feature.feature, []).append(feature)
    groups = list(by_feature.values())
    count = _TERM_PART_COUNT if _is_term(features[0]) else _COLUMN_PART_COUNT
    names = [
        _join_parts([_format_part(group, with_median) for group in groups[: count + extra_count]])
        for with_median in (False, True)
        for extra_count in (0, 1)
    ]
    suffix = f" (cluster {label})"
    return [*names, truncate_text(names[0], MAX_NAME_LENGTH - len(suffix)) + suffix]


def _is_term(feature: TopFeature) -> bool:
    return feature.kind in ("keyword", "marker")


def _format_part(group: list[TopFeature], with_median: bool) -> str:
    """Return a phrase for the features of one column, keyword or gene."""
    feature, name = group[0], format_text(group[0].feature)
    if isinstance(feature, NumericFeature | DatetimeFeature):
        if with_median:
            return f"{name} near {format_value(feature.cluster.median)}"
        return f"{_ADJECTIVES[feature.kind][feature.direction]} {name}"
    if isinstance(feature, CategoryFeature):
        if feature.value is None:
            return f"{name} missing"
        values = [format_value(item.value) for item in group if isinstance(item, CategoryFeature)]
        return f"{name} = {' or '.join(values)}"
    return name


def _join_parts(parts: list[str]) -> str:
    while len(name := ", ".join(parts)) > MAX_NAME_LENGTH and len(parts) > 1:
        parts = parts[:-1]
    return truncate_text(name, MAX_NAME_LENGTH)
