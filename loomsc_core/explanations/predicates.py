"""Tests of one column: the best one for given row gains, its rounding, and its printed form."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from loomsc_core.explanations.columns import Column
from loomsc_core.explanations.formatting import format_number, quote_text
from loomsc_core.explanations.schemas import Condition, Operator, Value
from loomsc_core.samples import Array

_MAX_SET_SIZE = 3  # Of `in`; a longer list is not a short rule.
# As fractions of the members' total gain: what a rounder threshold may cost, and what a second
# bound or one more category must add.
_ROUNDING_TOLERANCE = 0.005
_MIN_OPERAND_GAIN = 0.02


@dataclass(frozen=True, slots=True)
class Predicate:
    """A `Condition` whose operands are cells of `column`."""

    column: Column
    operator: Operator
    operands: tuple[float, ...] = ()

    def evaluate_cells(self, cells: Array) -> Array:
        # A float32 cell that was typed as 0.1 must compare as equal to the threshold 0.1.
        operands = [self.column.dtype(operand) for operand in self.operands]
        match self.operator:
            case ">":
                mask = cells > operands[0]
            case "<=":
                mask = cells <= operands[0]
            case "between":
                mask = (cells > operands[0]) & (cells <= operands[1])
            case "=" | "in":
                mask = np.logical_or.reduce([cells == operand for operand in operands])
            case "!=":
                mask = (cells != operands[0]) & ~np.isnan(cells)
            case _:
                mask = np.isnan(cells) == (self.operator == "is missing")
        return np.asarray(mask)

    def build_condition(self) -> Condition:
        values = [self.column.decode_cell(operand) for operand in self.operands]
        value = values if len(values) > 1 else next(iter(values), None)
        return Condition(feature=self.column.name, operator=self.operator, value=value)


def format_condition(condition: Condition) -> str:
    name, value = quote_text(condition.feature), condition.value
    if not isinstance(value, list):
        suffix = "" if value is None else f" {_format_operand(value)}"
        return f"{name} {condition.operator}{suffix}"
    operands = [_format_operand(item) for item in value]
    if condition.operator == "between":
        return f"{operands[0]} < {name} <= {operands[1]}"
    return f"{name} in ({', '.join(operands)})"


def _format_operand(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return quote_text(value) if isinstance(value, str) else format_number(value)


def find_best_predicate(
    column: Column, is_discrete: bool, cells: Array, gains: Array
) -> tuple[float, Predicate]:
    """Return the highest sum of `gains` over the rows that satisfy a predicate, and the predicate.

    `cells` and `gains` have the shape (n_rows,); members have positive gains, other rows negative.
    """
    unit = float(np.maximum(gains, 0).sum())
    is_missing = np.isnan(cells)
    options = [(float(gains @ is_missing), Predicate(column, "is missing"))]
    order = np.argsort(cells)[: len(cells) - np.count_nonzero(is_missing)]
    if len(order):
        cells = cells[order]
        starts = np.flatnonzero(np.concatenate([[True], cells[1:] != cells[:-1]]))
        # Rounding makes ties independent of the order of summation, and so of the rows.
        values, value_gains = cells[starts], np.add.reduceat(gains[order], starts).round(9)
        find = _find_best_values if is_discrete else _find_best_range
        options.append(find(column, values, value_gains, unit))
    return max(options, key=lambda option: option[0])


def _find_best_values(
    column: Column, values: Array, gains: Array, unit: float
) -> tuple[float, Predicate]:
    order = np.argsort(-gains, kind="stable")
    count = max(1, int(np.count_nonzero(gains[order[:_MAX_SET_SIZE]] > _MIN_OPERAND_GAIN * unit)))
    gain = float(gains[order[:count]].sum())
    excluding_gain = float(gains[order[:-1]].sum())
    # `!=` is shorter than a list, but less informative than `=`.
    margin = _MIN_OPERAND_GAIN * unit if count == 1 else -_ROUNDING_TOLERANCE * unit
    if count < len(values) and len(values) > 2 and excluding_gain > gain + margin:
        return excluding_gain, Predicate(column, "!=", (values[order[-1]],))
    operands = tuple(np.sort(values[order[:count]]).tolist())
    return gain, Predicate(column, "in" if count > 1 else "=", operands)


def _find_best_range(
    column: Column, values: Array, gains: Array, unit: float
) -> tuple[float, Predicate]:
    """Solve the maximum subarray problem. Cut i lies between `values[i - 1]` and `values[i]`."""
    prefix = np.concatenate([[0], np.cumsum(gains)]).round(9)
    last = len(values)
    stop = 1 + int(np.argmax(prefix[1:] - np.minimum.accumulate(prefix[:-1])))
    start = int(np.argmin(prefix[:stop]))

    def score_range(cuts: tuple[int, int]) -> float:
        bound_count = (cuts[0] > 0) + (cuts[1] < last)
        return float(prefix[cuts[1]] - prefix[cuts[0]]) - _MIN_OPERAND_GAIN * unit * bound_count

    one_sided = (int(np.argmin(prefix[:-1])), last), (0, 1 + int(np.argmax(prefix[1:])))
    start, stop = max([(0, last), *one_sided, (start, stop)], key=score_range)
    tolerance, bounds = _ROUNDING_TOLERANCE * unit, []
    if start > 0:
        is_acceptable = prefix[:stop] <= prefix[start] + tolerance
        bounds.append(_round_cut(column, values[:stop], is_acceptable, start))
    if stop < last:
        is_acceptable = prefix[start:last] >= prefix[stop] - tolerance
        bounds.append(_round_cut(column, values[start:], is_acceptable, stop - start))
    operators: list[Operator] = ["is not missing", ">", "<=", "between"]
    operator = operators[(start > 0) + 2 * (stop < last)]
    return float(prefix[stop] - prefix[start]), Predicate(column, operator, tuple(bounds))


def _round_cut(column: Column, values: Array, is_acceptable: Array, cut: int) -> float:
    """Return the roundest threshold within the run of acceptable cuts around `cut`."""
    rejected = np.concatenate([[0], 1 + np.flatnonzero(~is_acceptable[1:]), [len(values)]])
    index = rejected.searchsorted(cut)
    low, high = values[rejected[index - 1]], values[rejected[index] - 1]
    if column.type == "datetime":
        return round_datetime(low, high)
    return round_number(column.restore_number(low), column.restore_number(high))


def round_number(low: float, high: float) -> float:
    """Return the number in [low, high) with the fewest significant digits, near the midpoint."""
    middle = low / 2 + high / 2
    magnitude = math.floor(math.log10(max(abs(low), abs(high), 1e-280)))
    for exponent in range(magnitude, magnitude - 17, -1):
        for step in (5, 1):
            floor = math.floor(middle / 10.0**exponent / step)
            # Parsing gives 0.3 where multiplying gives 0.30000000000000004.
            numbers = [float(f"{multiple * step}e{exponent}") for multiple in (floor, floor + 1)]
            if numbers := [number for number in numbers if low <= number < high]:
                return min(numbers, key=lambda number: abs(number - middle))
    return low


def round_datetime(low: float, high: float) -> float:
    """Return the start of a year, or else of a shorter unit, in [low, high) seconds since 1970."""
    middle: Any = np.datetime64(round((low + high) / 2), "s")
    for unit in "YMDhms":
        floor = middle.astype(f"datetime64[{unit}]")
        for start in (floor, floor + np.ones((), f"timedelta64[{unit}]")):
            if low <= (seconds := float(start.astype("datetime64[s]").astype(np.int64))) < high:
                return seconds
    return float(round(low))
