"""A short rule per cluster: grown greedily, then tuned and pruned for its F1 score."""

from dataclasses import dataclass

import numpy as np

from loomsc_core.explanations.base import ClusteredSamples
from loomsc_core.explanations.columns import Column, load_cells
from loomsc_core.explanations.predicates import Predicate, find_best_predicate, format_condition
from loomsc_core.explanations.schemas import MAX_CONDITIONS, Rule
from loomsc_core.explanations.strata import Strata
from loomsc_core.samples import Array

_MAX_SEARCH_COLUMNS = 6  # Of a cluster's most distinctive columns.
_MAX_SEARCH_ROWS = 500  # Of members and of other rows, to choose a column; tuning uses all rows.
_MIN_CONDITION_GAIN = 0.015  # The F1 score that a condition must add.
_MAX_EVALUATIONS = 50_000_000  # Rows times clusters; beyond it, rules are scored on a subsample.
_CHUNK_ROWS = 16_384  # Keeps the transposed cells in the CPU cache.

# Each key is an index into the list of columns.
type _Conjunction = dict[int, Predicate]


@dataclass(frozen=True, slots=True)
class _RuleSearch:
    """The search for one cluster's rule. The weights of its members sum to 1."""

    columns: list[Column]
    cells: Array
    is_discrete: Array
    is_member: Array
    weights: Array

    def find_conjunction(self, indices: list[int]) -> _Conjunction:
        best, score = self._prune_conjunction(self._grow_conjunction(indices))
        if best and score < 1 - _MIN_CONDITION_GAIN:
            # A greedy first predicate can cap the recall, so try once without its column.
            indices = [index for index in indices if index != next(iter(best))]
            other, other_score = self._prune_conjunction(self._grow_conjunction(indices))
            if other_score > score + _MIN_CONDITION_GAIN:
                return other
        return best

    def _prune_conjunction(self, conjunction: _Conjunction) -> tuple[_Conjunction, float]:
        """Tune, and drop the predicates that add little. Also return the F1 score."""
        score = 0.0
        while conjunction:
            conjunction, score = self._tune_conjunction(conjunction)
            shorter = [self._omit_predicate(conjunction, index) for index in reversed(conjunction)]
            scores = [self._compute_f1(self._select_rows(option)) for option in shorter]
            # The empty conjunction scores well for a dominant cluster, but explains nothing.
            if len(conjunction) == 1 or max(scores) < score - _MIN_CONDITION_GAIN:
                break
            conjunction = shorter[scores.index(max(scores))]
        return conjunction, score

    def _grow_conjunction(self, indices: list[int]) -> _Conjunction:
        """Add predicates by true minus false positive rate, which leaves recall for later ones."""
        conjunction: _Conjunction = {}
        while len(conjunction) < min(MAX_CONDITIONS, len(indices)):
            rows = self._select_rows(conjunction)
            members, others = rows[self.is_member[rows]], rows[~self.is_member[rows]]
            is_precise = conjunction and self.weights[others].sum() < _MIN_CONDITION_GAIN
            if is_precise or not len(members) or not len(others):
                break
            members, others = _thin_rows(members), _thin_rows(others)
            rows = np.concatenate([members, others])
            gains = np.concatenate(
                [
                    self.weights[members] / self.weights[members].sum(),
                    -self.weights[others] / self.weights[others].sum(),
                ]
            )
            options = {
                i: self._find_predicate(i, rows, gains) for i in indices if i not in conjunction
            }
            index = max(options, key=lambda i: round(options[i][0], 6))
            if options[index][0] < _MIN_CONDITION_GAIN:
                break
            conjunction[index] = options[index][1]
        return conjunction

    def _tune_conjunction(self, conjunction: _Conjunction) -> tuple[_Conjunction, float]:
        """Refit each predicate given the others, by one step of Dinkelbach's method for F1."""
        conjunction = dict(conjunction)
        score = self._compute_f1(self._select_rows(conjunction))
        for index in conjunction:
            rows = self._select_rows(self._omit_predicate(conjunction, index))
            gains = self.weights[rows] * (2 * self.is_member[rows] - score)
            predicate = self._find_predicate(index, rows, gains)[1]
            is_satisfied = predicate.evaluate_cells(self.cells[index][rows])
            if len(conjunction) > 1 or not is_satisfied.all():
                conjunction[index], score = predicate, self._compute_f1(rows[is_satisfied])
        return conjunction, score

    def _find_predicate(self, index: int, rows: Array, gains: Array) -> tuple[float, Predicate]:
        cells = self.cells[index][rows]
        return find_best_predicate(self.columns[index], self.is_discrete[index], cells, gains)

    def _select_rows(self, conjunction: _Conjunction) -> Array:
        mask = np.ones(len(self.weights), bool)
        for index, predicate in conjunction.items():
            mask &= predicate.evaluate_cells(self.cells[index])
        return np.flatnonzero(mask)

    def _compute_f1(self, rows: Array) -> float:
        weights = self.weights[rows]
        return round(float(2 * weights[self.is_member[rows]].sum() / (1 + weights.sum())), 9)

    @staticmethod
    def _omit_predicate(conjunction: _Conjunction, omitted_index: int) -> _Conjunction:
        return {index: item for index, item in conjunction.items() if index != omitted_index}


def find_rules(
    data: ClusteredSamples,
    strata: Strata,
    columns: list[Column],
    cells: Array,
    is_discrete: Array,
    ranked_columns: list[list[int]],
) -> list[Rule | None]:
    """Return a rule per cluster, or None where no column separates it.

    Parameters
    ----------
    data : ClusteredSamples
        The whole input, on which the finished rules are scored.
    strata : Strata
        The rows on which the rules are searched.
    columns : list of Column
    cells : ndarray of shape (n_columns, n_rows)
    is_discrete : ndarray of shape (n_columns,)
        Whether a column is tested for equality rather than by thresholds.
    ranked_columns : list of list of int
        Per cluster, indices into `columns`, most distinctive first.
    """
    weights = strata.weights[strata.codes]
    conjunctions = [
        _RuleSearch(
            columns, cells, is_discrete, strata.codes == code, weights / strata.sizes[code]
        ).find_conjunction(indices[:_MAX_SEARCH_COLUMNS])
        for code, indices in enumerate(ranked_columns)
    ]
    return _score_rules(data, columns, conjunctions)


def _thin_rows(rows: Array) -> Array:
    if len(rows) <= _MAX_SEARCH_ROWS:
        return rows
    # Multiples of the golden ratio are spread evenly, and do not alias with a periodic row order.
    return rows[(np.arange(_MAX_SEARCH_ROWS) * (5**0.5 - 1) / 2 % 1 * len(rows)).astype(np.int64)]


def _score_rules(
    data: ClusteredSamples, columns: list[Column], conjunctions: list[_Conjunction]
) -> list[Rule | None]:
    """Measure precision and recall of the rules as printed."""
    strata = data.strata.draw_subsample(_MAX_EVALUATIONS // len(conjunctions))
    indices = sorted({index for conjunction in conjunctions for index in conjunction})
    hit_counts, match_weights = np.zeros((2, len(conjunctions)))
    weights = strata.weights
    for start in range(0, len(strata.rows) if indices else 0, _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        block = load_cells(data, [columns[index] for index in indices], strata.rows[chunk])
        cells = dict(zip(indices, block, strict=True))
        for code, conjunction in enumerate(conjunctions):
            masks = [item.evaluate_cells(cells[index]) for index, item in conjunction.items()]
            if masks:
                codes = strata.codes[chunk].compress(np.logical_and.reduce(masks))
                hit_counts[code] += np.count_nonzero(codes == code)
                match_weights[code] += weights[codes].sum()
    rules: list[Rule | None] = [None] * len(conjunctions)
    for code in np.flatnonzero(hit_counts).tolist():
        conditions = [predicate.build_condition() for predicate in conjunctions[code].values()]
        rules[code] = Rule(
            text=" and ".join(map(format_condition, conditions)),
            conditions=conditions,
            precision=min(1.0, hit_counts[code] * weights[code] / match_weights[code]),
            recall=hit_counts[code] / strata.counts[code],
            sample_size=strata.sample_size,
        )
    return rules
