"""Column profiles: how each cluster's values differ from those of the whole table."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from loomsc_core.explanations.base import ClusteredSamples, Findings
from loomsc_core.explanations.columns import Column, list_columns, load_cells
from loomsc_core.explanations.contrasts import Contrast, compute_rank_errors, is_significant
from loomsc_core.explanations.formatting import format_shares, format_text, format_value
from loomsc_core.explanations.markers import has_markers
from loomsc_core.explanations.rules import find_rules
from loomsc_core.explanations.schemas import (
    MAX_TOP_FEATURES,
    CategoryFeature,
    DatetimeFeature,
    NumericFeature,
    Quartiles,
    TopFeature,
)
from loomsc_core.explanations.strata import Strata
from loomsc_core.samples import Array

_MAX_ROWS = 20_000  # Estimates a share to about one percentage point.
_MAX_CELLS = 600_000  # Bounds the sort of a wide table.
_MAX_LOADED_CELLS = 10_000_000  # Bounds memory where many clusters each need their rows.
_MIN_SCORE = 0.1  # A smaller difference is not worth reading, however significant.
_MAX_VALUES_PER_COLUMN = 3  # Keeps one categorical column from filling the list.
_SPREAD_WEIGHT = 0.75  # The score of a cluster that is concentrated at the median of the others.
_CHANCE_CONCENTRATION = 0.002  # The probability of finding a concentrated column in noise.
_MIN_DIRECTED_SHIFT = 0.4  # From an AUC of 0.7, a cluster is high rather than in the middle.
_UNIFORM_DEVIATION = 12**-0.5  # The standard deviation of ranks from 0 to 1.
_QUARTILE_LEVELS = np.array([0.25, 0.5, 0.75])

type Direction = Literal["high", "low", "middle"]


@dataclass(frozen=True, slots=True)
class _Candidate:
    """A column that distinguishes a cluster by its order, or by one value (NaN for missing)."""

    score: float
    column_index: int
    direction: Direction | None = None
    cell: float = np.nan
    shares: tuple[float, float] = (0, 0)


def explain_columns(data: ClusteredSamples) -> list[Findings]:
    """Return the distinctive columns and a rule for each cluster of a table."""
    if data.samples.ndim != 2 or has_markers(data) or not (columns := list_columns(data)):
        return []
    strata = data.strata.draw_subsample(min(_MAX_ROWS, _MAX_CELLS // len(columns)))
    if len(columns) > (column_budget := _MAX_LOADED_CELLS // len(strata.rows)):
        columns = sorted(columns, key=lambda column: -data.feature_weights.get(column.name, 1))
        columns = columns[:column_budget]
    cells = load_cells(data, columns, strata.rows)
    is_indicator = ((cells == 0) | (cells == 1) | np.isnan(cells)).all(axis=1)
    is_discrete = is_indicator | [column.type == "categorical" for column in columns]
    candidates = [
        sorted(by_value + by_order, key=lambda c: (-round(c.score, 9), c.column_index))
        for by_value, by_order in zip(
            _find_distinctive_values(cells, is_discrete, strata),
            _find_distinctive_ranks(cells, np.flatnonzero(~is_discrete), strata),
            strict=True,
        )
    ]
    overall_quartiles: dict[int, list[Any]] = {}
    features: list[list[TopFeature]] = []
    for members, cluster_candidates in zip(strata.list_members(), candidates, strict=True):
        features.append([])
        for candidate in cluster_candidates[:MAX_TOP_FEATURES]:
            column, row = columns[index := candidate.column_index], cells[candidate.column_index]
            if candidate.direction is None:
                features[-1].append(_describe_value(column, candidate))
                continue
            if index not in overall_quartiles:
                weights = strata.weights[strata.codes]
                overall_quartiles[index] = _compute_quartiles(column, row, weights)
            quartiles = _compute_quartiles(column, row[members], np.ones(len(members)))
            features[-1].append(
                _describe_quartiles(column, candidate, quartiles, overall_quartiles[index])
            )
    ranked_columns = [list(dict.fromkeys(c.column_index for c in top)) for top in candidates]
    rules = find_rules(data, strata, columns, cells, is_discrete, ranked_columns)
    return [Findings(features, strata.sample_size, rules)]


def _find_distinctive_values(
    cells: Array, is_discrete: Array, strata: Strata
) -> list[list[_Candidate]]:
    """Score each category, and each column's missing value, by its share inside minus outside."""
    indices, rows = np.nonzero(np.isnan(cells) | is_discrete[:, None])
    values = np.nan_to_num(cells[indices, rows] + 1).astype(np.int64)  # 0 is missing.
    stride = values.max(initial=0) + 1
    keys, items = np.unique(indices * stride + values, return_inverse=True)
    contrast = Contrast.from_occurrences(strata, rows, items)
    scores = contrast.inside - contrast.outside
    scores *= is_significant(scores, contrast.compute_standard_errors(strata), len(keys))
    scores *= scores >= _MIN_SCORE
    candidates: list[list[_Candidate]] = []
    for pairs in contrast.select_top_pairs(strata, scores, 2 * MAX_TOP_FEATURES):
        candidates.append([])
        for pair in pairs:
            index, value = divmod(int(keys[contrast.items[pair]]), int(stride))
            if sum(c.column_index == index for c in candidates[-1]) < _MAX_VALUES_PER_COLUMN:
                shares = float(contrast.inside[pair]), min(1.0, float(contrast.overall[pair]))
                cell = value - 1 if value else np.nan
                candidates[-1].append(_Candidate(float(scores[pair]), index, None, cell, shares))
    return candidates


def _find_distinctive_ranks(cells: Array, indices: Array, strata: Strata) -> list[list[_Candidate]]:
    """Score ordered columns by the shift (2 AUC - 1) and the concentration of a cluster's ranks."""
    order = np.argsort(cells[indices], axis=1)
    values, codes = np.take_along_axis(cells[indices], order, axis=1), strata.codes[order]
    is_present = ~np.isnan(values)
    ranks, tie_widths = _compute_midranks(values, strata.weights[codes] * is_present)
    keys = (codes * len(indices) + np.arange(len(indices))[:, None]).ravel()
    shape = len(strata.sizes), len(indices)
    counts, sums, squares = (
        np.bincount(keys, (is_present * term).ravel(), shape[0] * shape[1]).reshape(shape)
        for term in (1, ranks, ranks**2 + tie_widths**2 / 12)  # As if ties were broken at random.
    )
    inside = np.stack([counts, sums, squares]) * strata.weights[:, None]
    moments = np.stack([inside, inside.sum(axis=1, keepdims=True) - inside])
    means, mean_squares = (moments[:, i] / np.maximum(moments[:, 0], 1) for i in (1, 2))
    deviations = np.sqrt(np.maximum(mean_squares - means**2, 0))
    other_counts = counts.sum(axis=0) - counts
    errors = compute_rank_errors(counts, other_counts)
    shifts = 2 * (means[0] - means[1])
    # By chance, n rows span a fraction r of the ranks with a probability of about r ** (n - 1).
    inflation = (len(indices) / _CHANCE_CONCENTRATION) ** (1 / np.maximum(counts - 1, 1))
    concentrations = (deviations[1] - deviations[0] * inflation) / _UNIFORM_DEVIATION
    concentrations = _SPREAD_WEIGHT * np.clip(concentrations, 0, 1) * (counts > 1)
    scores = np.abs(shifts) + concentrations * (1 - np.abs(shifts))
    is_distinct = is_significant(np.abs(shifts), errors, len(indices))
    scores *= (is_distinct | (concentrations >= _MIN_SCORE)) & (other_counts > 0)
    scores *= counts / np.maximum(strata.counts, 1)[:, None]  # Says nothing of missing values.
    is_directed = np.abs(shifts) >= np.minimum(_MIN_DIRECTED_SHIFT, concentrations)
    candidates: list[list[_Candidate]] = []
    for code, top in enumerate(np.argsort(-scores[:-1].round(9), axis=1, kind="stable")):
        candidates.append([])
        for i in top[:MAX_TOP_FEATURES].tolist():
            if scores[code, i] >= _MIN_SCORE:
                direction: Direction = "high" if shifts[code, i] > 0 else "low"
                direction = direction if is_directed[code, i] else "middle"
                score = min(1.0, float(scores[code, i]))
                candidates[-1].append(_Candidate(score, int(indices[i]), direction))
    return candidates


def _compute_midranks(values: Array, weights: Array) -> tuple[Array, Array]:
    """Return weighted midranks from 0 to 1 for sorted rows, and the width of each cell's tie."""
    upper = np.cumsum(weights, axis=1)
    totals = np.maximum(upper[:, -1:], 1)
    is_first = np.ones(values.shape, bool)
    is_first[:, 1:] = values[:, 1:] != values[:, :-1]
    lower = np.maximum.accumulate((upper - weights) * is_first, axis=1)
    upper = np.where(np.roll(is_first, -1, axis=1), upper, np.inf)
    upper = np.minimum.accumulate(upper[:, ::-1], axis=1)[:, ::-1]
    return (lower + upper) / (2 * totals), (upper - lower) / totals


def _compute_quartiles(column: Column, cells: Array, weights: Array) -> list[Any]:
    order = np.argsort(cells)[: np.count_nonzero(~np.isnan(cells))]
    cumulative = np.cumsum(weights[order])
    levels = _QUARTILE_LEVELS * cumulative[-1]
    quartiles = cells[order[cumulative.searchsorted(levels)]]
    if column.type != "datetime":  # The midpoint of two dates would have a time of day.
        quartiles = quartiles / 2 + cells[order[cumulative.searchsorted(levels, "right")]] / 2
    return [column.decode_cell(quartile) for quartile in quartiles.tolist()]


def _describe_value(column: Column, candidate: _Candidate) -> CategoryFeature:
    value = None if np.isnan(candidate.cell) else column.decode_cell(candidate.cell)
    subject = f"{format_text(column.name)} is {format_value(value)}"
    return CategoryFeature(
        feature=column.name,
        description=f"{subject}: {format_shares(*candidate.shares)}",
        score=round(candidate.score, 4),
        value=value,
        cluster_share=candidate.shares[0],
        overall_share=candidate.shares[1],
    )


def _describe_quartiles(
    column: Column, candidate: _Candidate, cluster: list[Any], overall: list[Any]
) -> TopFeature:
    def format_quartiles(quartiles: list[Any]) -> str:
        lower, median, upper = map(format_value, quartiles)
        return f"median {median}" + ("" if lower == upper else f" (middle half {lower} to {upper})")

    summary = f"{format_quartiles(cluster)} in the cluster, {format_quartiles(overall)} overall"
    return (DatetimeFeature if column.type == "datetime" else NumericFeature).model_validate(
        {
            "feature": column.name,
            "description": f"{format_text(column.name)}: {summary}",
            "score": round(candidate.score, 4),
            "direction": candidate.direction,
            "cluster": dict(zip(Quartiles.model_fields, cluster, strict=True)),
            "overall": dict(zip(Quartiles.model_fields, overall, strict=True)),
        }
    )
