import numpy as np
import pytest

from loomsc_core.explanations import ClusterExplanation, explain_clusters
from loomsc_core.explanations.schemas import MAX_NAME_LENGTH


def test_customer_segments_are_described_in_original_units(customers):
    table, labels = customers
    recent, family, wealthy = explain_clusters(table, labels)
    assert [recent.label, family.label, wealthy.label] == [0, 4, 7]
    assert recent.name.startswith("late signup")
    assert family.name.startswith("plan = family")
    assert wealthy.name.startswith("high income")
    income = wealthy.top_features[0]
    assert income.cluster.median == np.median(table.values[labels == 7, 0])
    assert income.overall.median == np.median(table.values[:, 0])
    assert recent.top_features[0].cluster.median.startswith("2022-0")
    plan = family.top_features[0]
    assert (plan.value, plan.cluster_share) == ("family", 1)
    assert plan.overall_share == pytest.approx(np.mean(labels == 4))
    assert recent.rule.text == "signup > 2021-01-01"
    assert family.rule.text == "plan = family"
    assert wealthy.rule.text == "income > 100,000"


def test_independent_and_unweighted_columns_are_left_out(customers):
    explanations = explain_clusters(*customers, feature_weights={"plan": 0, "income": 0.1})
    assert {f.feature for e in explanations for f in e.top_features} == {"income", "signup"}
    assert {c.feature for e in explanations for c in e.rule.conditions} == {"income", "signup"}


def test_explanations_survive_json_and_row_permutation(customers):
    table, labels = customers
    order = np.random.default_rng(1).permutation(len(labels))
    shuffled = explain_clusters(table[order], labels[order])
    restored = [ClusterExplanation.model_validate_json(e.model_dump_json()) for e in shuffled]
    assert restored == explain_clusters(table, labels)


def test_missing_values_and_booleans_can_define_a_cluster(build_table):
    labels = np.repeat([0, 1, 2], 30)
    table = build_table(
        score=("numeric", [None] * 30 + list(range(30)) * 2), active=("boolean", labels == 1)
    )
    missing, active, _ = explain_clusters(table, labels)
    assert missing.rule.text == "score is missing"
    assert missing.top_features[0].value is None
    assert active.rule.text == "active = true"
    assert active.top_features[0].value is True


def test_cluster_between_two_others_gets_an_interval():
    labels = np.repeat([0, 1, 2], 50)
    ages = np.random.default_rng(0).uniform(1, 19, (150, 1)) + 20 * labels[:, None]
    middle = explain_clusters(ages, labels, feature_names=["age"])[1]
    assert (middle.name, middle.rule.text) == ("mid-range age", "20 < age <= 40")


def test_rare_cluster_in_subsampled_table_has_exact_rule_scores():
    rng = np.random.default_rng(0)
    samples, labels = rng.normal(size=(100_000, 4)), rng.integers(2, size=100_000)
    labels[:12] = 2
    samples[:12, 3] += 9
    rare = explain_clusters(samples, labels)[2]
    assert rare.name == "high column 3"
    assert rare.sample_size < 25_000
    assert abs(rare.top_features[0].overall.median) < 0.05
    assert (rare.rule.precision, rare.rule.recall, rare.rule.sample_size) == (1, 1, None)


def test_thousand_clusters_get_distinct_names_and_rules():
    labels = np.repeat(np.arange(1000), 5)
    samples = (
        np.column_stack(np.divmod(labels, 32)) + np.random.default_rng(0).random((5000, 2)) / 2
    )
    explanations = explain_clusters(samples, labels, feature_names=["x", "y"])
    assert len({explanation.name for explanation in explanations}) == 1000
    assert np.mean([e.rule is not None and e.rule.precision > 0.9 for e in explanations]) > 0.95


@pytest.mark.parametrize("shape", [(60, 384), (60, 8, 8), (60, 8, 8, 3)])
def test_images_and_unnamed_embeddings_get_plain_names(shape):
    labels = np.repeat([0, 3], 30)
    samples = np.random.default_rng(0).random(shape)
    samples[:30] += 5
    assert explain_clusters(samples, labels) == [
        ClusterExplanation(label=0, name="Cluster 0"),
        ClusterExplanation(label=3, name="Cluster 3"),
    ]


def test_single_cluster_and_all_outliers_get_no_features():
    samples = np.arange(20.0).reshape(10, 2)
    assert explain_clusters(samples, [-1] * 10) == []
    assert explain_clusters(samples, [0] * 10) == [ClusterExplanation(label=0, name="Cluster 0")]


def test_long_multiline_categories_give_short_distinct_single_line_names(build_table):
    cells = ["a and b\n" + "x" * 5000 + suffix for suffix in "12" for _ in range(20)]
    explanations = explain_clusters(build_table(note=("categorical", cells)), np.repeat([0, 1], 20))
    assert explanations[0].name != explanations[1].name
    for explanation in explanations:
        assert len(explanation.name) <= MAX_NAME_LENGTH
        assert explanation.rule.text.startswith('note = "a and b x')
        assert "\n" not in explanation.name + explanation.top_features[0].description
        assert len(explanation.model_dump_json()) < 1500


def test_labels_of_wrong_length_raise_value_error():
    with pytest.raises(ValueError, match="labels has shape"):
        explain_clusters(np.zeros((3, 2)), [0, 1])
