"""What places one sample in its cluster, from the stored explanations alone."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from loomsc_core.explanations import formatting
from loomsc_core.explanations.schemas import (
    MAX_TOP_FEATURES,
    CategoryFeature,
    ClusterExplanation,
    DatetimeFeature,
    KeywordFeature,
    MarkerFeature,
    NumericFeature,
    Quartiles,
    SampleEvidence,
    TopFeature,
    Value,
)
from loomsc_core.explanations.tokens import contains_phrase, normalize_text
from loomsc_core.samples import Samples, TypedTable, densify_rows

_MIN_STRENGTH = 0.2  # A likelihood ratio under about 1.2 decides nothing.
_SHARE_SMOOTHING = 0.01  # Keeps the ratio finite for a share of 0.
_BOOLEAN_SPELLINGS = dict.fromkeys(["true", "t", "yes", "y", "1"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0"], False
)


def explain_sample(
    values: Mapping[str, Any] | Samples,
    own: ClusterExplanation,
    second: ClusterExplanation | None = None,
    *,
    feature_names: Sequence[str] | None = None,
) -> list[SampleEvidence]:
    """Return the features that place a sample in `own` rather than in `second`.

    Parameters
    ----------
    values : mapping of column name to value, or Samples with one row
        None and NaN are missing values. A datetime is an object or an ISO 8601 string. Columns
        that are absent give no evidence.
    own, second : ClusterExplanation
        The sample's cluster and its second-best cluster. Where a cluster does not list a
        feature, or `second` is None, the distribution of all rows stands in for it.
    feature_names : sequence of str, optional
        The column names, if `values` is an array.

    Returns
    -------
    list of SampleEvidence
        Evidence for `own`, then evidence against it, each strongest first.
    """
    if not isinstance(values, Mapping):
        values = _decode_row(values, feature_names)
    row = {formatting.truncate_text(str(name)): value for name, value in values.items()}
    own_features = {_get_key(feature): feature for feature in own.top_features}
    second_features = {_get_key(f): f for f in second.top_features} if second else {}
    evidence = []
    for key, feature in (second_features | own_features).items():
        column = feature.column if isinstance(feature, KeywordFeature) else feature.feature
        if column not in row:
            continue
        pair = own_features.get(key), second_features.get(key)
        if isinstance(feature, NumericFeature | DatetimeFeature):
            evidence.append(_compare_quartiles(feature, _normalize_cell(row[column]), *pair))
        else:
            evidence.append(_compare_shares(feature, _normalize_cell(row[column]), *pair))
    strong = [item for item in evidence if item and item.strength >= _MIN_STRENGTH]
    strongest = sorted(strong, key=lambda item: -item.strength)[:MAX_TOP_FEATURES]
    return sorted(strongest, key=lambda item: item.favors != "own")


def _get_key(feature: TopFeature) -> tuple[Any, ...]:
    qualifier = getattr(feature, "value", getattr(feature, "column", None))
    return feature.kind, feature.feature, qualifier


def _decode_row(samples: Samples, feature_names: Sequence[str] | None) -> dict[str, Any]:
    if not isinstance(samples, TypedTable):
        cells = densify_rows(samples).ravel().tolist()
        if feature_names is None:
            feature_names = [f"column {index}" for index in range(len(cells))]
        return dict(zip(feature_names, cells, strict=True))
    row: dict[str, Any] = {}
    for column, cell in zip(samples.columns, samples.values[0].tolist(), strict=True):
        if not math.isnan(cell) and column.name in samples.dictionaries:
            cell = str(samples.dictionaries[column.name][int(cell)])
        elif not math.isnan(cell) and column.type == "datetime":
            cell = formatting.format_datetime(cell * formatting.SECONDS_PER_DAY)
        row[column.name] = cell
    return row


def _normalize_cell(cell: Any) -> Value | None:
    if isinstance(cell, np.number | np.bool_):
        cell = cell.item()
    if cell is None or cell != cell or cell == "":
        return None
    return cell if isinstance(cell, bool | int | float) else str(cell)


def _parse_number(value: Value | None, is_datetime: bool = False) -> float | None:
    """Return `value` as a finite number, in seconds for a datetime, or None if it is not one."""
    try:
        if is_datetime:
            parsed = datetime.fromisoformat(str(value))
            return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
        number = float("nan" if value is None else value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _compare_quartiles(
    feature: NumericFeature | DatetimeFeature, value: Value | None, own: Any, second: Any
) -> SampleEvidence | None:
    is_datetime = isinstance(feature, DatetimeFeature)
    if (number := _parse_number(value, is_datetime)) is None:
        return None

    def parse_quartiles(quartiles: Quartiles[Any]) -> list[float]:
        return [_parse_number(quartile, is_datetime) or 0.0 for _, quartile in quartiles]

    pair = [side.cluster if side else feature.overall for side in (own, second)]
    numbers = [parse_quartiles(quartiles) for quartiles in pair]
    # A cluster with one repeated value still needs a positive scale.
    min_scale = 0.05 * (max(*numbers[0], *numbers[1]) - min(*numbers[0], *numbers[1]))
    if min_scale == 0:
        return None
    log_densities = []
    for lower, median, upper in numbers:  # Cauchy densities: no single value dominates the list.
        scale = max((upper - lower) / 2, min_scale)
        log_densities.append(math.log(scale) - 2 * math.log(math.hypot(scale, number - median)))
    value = formatting.format_datetime(number) if is_datetime else number
    subject = f"{formatting.format_text(feature.feature)} is {formatting.format_value(value)}"
    medians = [f"median {formatting.format_value(quartiles.median)}" for quartiles in pair]
    log_ratio = log_densities[0] - log_densities[1]
    return _build_evidence(feature, value, log_ratio, subject, medians, own, second)


def _compare_shares(
    feature: CategoryFeature | KeywordFeature | MarkerFeature,
    value: Value | None,
    own: Any,
    second: Any,
) -> SampleEvidence | None:
    subject = formatting.format_text(feature.feature)
    shares = [side.cluster_share if side else feature.overall_share for side in (own, second)]
    log_ratio = math.log((shares[0] + _SHARE_SMOOTHING) / (shares[1] + _SHARE_SMOOTHING))
    if isinstance(feature, CategoryFeature):
        if not _is_equal(value, feature.value):
            return None
        value = feature.value
        subject += f" is {formatting.format_value(value)}"
    elif isinstance(feature, KeywordFeature):
        if value is None or not contains_phrase(normalize_text(str(value)), feature.feature):
            return None
        value, subject = True, f'{formatting.format_text(feature.column)} contains "{subject}"'
    else:
        if (count := _parse_number(value)) is None or count <= 0:
            return None
        value, subject = count, f"{subject} is {formatting.format_value(count)}"
    summaries = [formatting.format_share(share) for share in shares]
    return _build_evidence(feature, value, log_ratio, subject, summaries, own, second)


def _is_equal(value: Value | None, category: Value | None) -> bool:
    if value is None or category is None:
        return value is category
    text = value if isinstance(value, str) else str(value).removesuffix(".0")
    if isinstance(category, bool):
        return _BOOLEAN_SPELLINGS.get(text.strip().lower()) is category
    if isinstance(category, str):
        return formatting.truncate_text(text).strip() == category.strip()
    return _parse_number(value) == category


def _build_evidence(
    feature: TopFeature,
    value: Value | None,
    log_ratio: float,
    subject: str,
    summaries: list[str],
    own: TopFeature | None,
    second: TopFeature | None,
) -> SampleEvidence:
    own_scope = "in its cluster" if own else "overall"
    second_scope = "in the second-best cluster" if second else "overall"
    return SampleEvidence(
        feature=feature.feature,
        value=value,
        favors="own" if log_ratio > 0 else "second",
        strength=round(abs(log_ratio), 3),
        description=f"{subject}: {summaries[0]} {own_scope}, {summaries[1]} {second_scope}",
    )
