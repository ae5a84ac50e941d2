import operator
from dataclasses import replace

import numpy as np
import pytest

from loomsc_core.explanations import explain_clusters, rules
from loomsc_core.explanations.predicates import round_number

OPERATORS = {">": operator.gt, "<=": operator.le, "=": operator.eq, "!=": operator.ne}


def evaluate_clause(clause, row):
    """Evaluate one printed condition on source values, independently of the implementation."""
    words = clause.split(" ")
    if words[1] == "<":
        bounds = f"{words[2]} > {words[0]}", " ".join(words[2:])
        return all(evaluate_clause(bound, row) for bound in bounds)
    value = row[words[0]]
    if words[1] == "is":
        return (value is None) == (words[2] == "missing")
    if value is None:
        return False
    if words[1] == "in":
        return value in [word.strip("(),") for word in words[2:]]
    operand = words[2] if isinstance(value, str) else type(value)(words[2].replace(",", ""))
    return OPERATORS[words[1]](value, operand)


@pytest.mark.parametrize("seed", range(12))
def test_precision_and_recall_hold_for_the_printed_rule(build_table, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(-1, 5, 400)

    def draw_integers(scale):
        return (rng.normal(rng.normal(0, 1.5, 6)[labels]) * scale).round().astype(int)

    def mask_cells(cells):
        is_missing = rng.random(400) < rng.choice([0, 0.1, 0.9], 6, p=[0.4, 0.5, 0.1])[labels]
        return [None if flag else cell for flag, cell in zip(is_missing, cells, strict=True)]

    dtype = [np.float32, np.float64][seed % 2]
    hours = mask_cells((draw_integers(3) * (24 if seed % 2 == 0 else 1) + 480_000).tolist())
    source = {
        "ratio": mask_cells((draw_integers(3) / 10).tolist()),
        "amount": mask_cells((draw_integers(20) * 1000.0).tolist()),
        "color": mask_cells([f"c{code}" for code in draw_integers(1)]),
        "time": [None if hour is None else np.datetime64(hour, "h") for hour in hours],
    }
    table = build_table(
        ratio=("numeric", source["ratio"]),
        amount=("numeric", source["amount"]),
        color=("categorical", source["color"]),
        time=("datetime", np.array(hours, float) / 24),
    )
    rows = [dict(zip(source, cells, strict=True)) for cells in zip(*source.values(), strict=True)]
    for explanation in explain_clusters(replace(table, values=table.values.astype(dtype)), labels):
        clauses = explanation.rule.text.split(" and ")
        is_match = np.array([all(evaluate_clause(c, row) for c in clauses) for row in rows])
        is_member = labels == explanation.label
        assert len(clauses) == len(explanation.rule.conditions) <= 3
        assert explanation.rule.precision == pytest.approx(is_member[is_match].mean())
        assert explanation.rule.recall == pytest.approx(is_match[is_member].mean())


def test_rule_scored_on_subsample_is_weighted_and_reports_its_size(monkeypatch):
    monkeypatch.setattr(rules, "_MAX_EVALUATIONS", 8000)
    rng = np.random.default_rng(0)
    labels = (rng.random(15_000) < 0.1).astype(int)
    samples = rng.normal(2 * labels)[:, None]
    rule = explain_clusters(samples, labels)[1].rule
    assert 3000 < rule.sample_size < 5000
    is_match = samples[:, 0] > rule.conditions[0].value
    assert rule.precision == pytest.approx(labels[is_match].mean(), abs=0.06)


def test_cluster_bounded_by_three_columns_gets_three_conditions():
    samples = np.random.default_rng(0).integers(10, size=(3000, 5))
    labels = (samples[:, :3] > 4).all(axis=1).astype(int)
    rule = explain_clusters(samples, labels, feature_names=list("abcde"))[1].rule
    assert sorted(rule.text.split(" and ")) == ["a > 4", "b > 4", "c > 4"]


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(93_210, 97_800, 95_000), (9, 10, 9), (-3.2, 8, 0), (0.27, 0.31, 0.3), (-18, -13, -15)],
)
def test_round_number_returns_the_shortest_threshold(low, high, expected):
    assert round_number(low, high) == expected
