import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from loomsc_core.comparison import (
    ReferenceMatch,
    compare_labels,
    match_to_reference,
    measure_drift,
)

TRAINING_SIZES = {0: 6000, 2: 3500, 5: 500}


def get_statuses(match):
    return {cluster.label: cluster.status for cluster in match.clusters}


@pytest.mark.parametrize("row_count", [1, 2, 50, 200_000])
def test_ari_equals_that_of_scikit_learn(row_count):
    rng = np.random.default_rng(0)
    labels = rng.integers(-1, 3, row_count)
    other_labels = np.where(rng.random(row_count) < 0.3, 7, labels)
    expected = adjusted_rand_score(labels, other_labels)
    assert compare_labels(labels, other_labels).ari == pytest.approx(expected)


@pytest.mark.parametrize("convert", [list, np.array, lambda ids: np.array(ids, object)])
def test_partly_overlapping_ids_are_matched_across_types(convert):
    ids, other_ids = convert(["1", "2", "3", "4", "5", "6"]), convert([9, 5, 4, 3, 2, 1])
    comparison = compare_labels([0, 0, 0, 2, 2, 2], [8, 1, 1, 1, 8, 8], ids, other_ids)
    assert (comparison.common_count, comparison.unmatched_count) == (5, 1)
    assert comparison.contingency.model_dump() == {
        "row_labels": [0, 2],
        "column_labels": [1, 8],
        "counts": [[1, 2], [2, 0]],
    }
    assert [(pair.label, pair.other_label) for pair in comparison.matching] == [(0, 8), (2, 1)]
    assert [row.model_dump() for row in comparison.moved] == [
        {"id": "3", "index": 2, "other_index": 3, "label": 0, "other_label": 1}
    ]


def test_duplicate_and_missing_ids_are_left_out_and_counted():
    comparison = compare_labels([0, 1, 1, 0], [1, 0, 1], ["a", "a", None, 7], ["a", "", "7"])
    assert (comparison.common_count, comparison.ambiguous_count) == (1, 5)


@pytest.mark.parametrize("other_ids", [["b"], []])
def test_disjoint_ids_give_no_ari(other_ids):
    comparison = compare_labels([0], [0] * len(other_ids), ["a"], other_ids)
    assert (comparison.ari, comparison.common_count, comparison.matching) == (None, 0, [])


def test_rows_that_become_outliers_are_moved_and_paged():
    comparison = compare_labels([0, 1, 1, 1], [0, -1, -1, -1], offset=1, limit=1)
    assert (comparison.matched_by, comparison.moved_count) == ("row_number", 3)
    assert [row.id for row in comparison.moved] == [2]


def test_ids_of_wrong_length_raise_value_error():
    with pytest.raises(ValueError, match="other_ids has 1 items"):
        compare_labels([0, 1], [0, 1], ["a", "b"], ["a"])


def test_permuted_clusters_keep_reference_labels():
    labels = np.array([0, 0, 1, 1, 2, -1])
    match = match_to_reference(labels, [5, 5, 0, 0, 2, -1], TRAINING_SIZES)
    match = ReferenceMatch.model_validate_json(match.model_dump_json())
    assert match.renumber_labels(labels).tolist() == [5, 5, 0, 0, 2, -1]
    assert set(get_statuses(match).values()) == {"matched"}
    assert match.clusters[0].reference_share == 0.6


def test_larger_part_of_split_cluster_keeps_its_label():
    match = match_to_reference(
        np.repeat([0, 1, 2], [40, 60, 50]), np.repeat([0, 3], [100, 50]), [0, 3]
    )
    assert match.numbering == {0: 4, 1: 0, 2: 3}
    assert get_statuses(match) == {0: "shifted", 3: "matched", 4: "new"}
    assert match.clusters[-1].split_from == 0


def test_merged_cluster_takes_the_label_of_its_larger_part():
    match = match_to_reference([0] * 100, np.repeat([0, 1], [40, 60]), [0, 1])
    assert get_statuses(match) == {0: "gone", 1: "shifted"}
    assert match.clusters[0].merged_into == 1


def test_cluster_of_reference_outliers_is_new_and_reuses_no_label():
    labels = np.repeat([0, 1], 50)
    scores = np.repeat([0.5, 3.0], [55, 45])
    match = match_to_reference(
        labels, labels, [0, 1], reference_outlier_scores=scores, next_label=6
    )
    assert get_statuses(match) == {0: "matched", 1: "gone", 6: "new"}
    assert (match.clusters[-1].outlier_share, match.next_label) == (0.9, 7)
    assert match.clusters[1].merged_into is None


def test_rows_without_reference_label_do_not_lower_the_overlap():
    labels, is_labeled = np.repeat([0, 1], [80, 20]), np.arange(100) < 30
    match = match_to_reference(labels, np.where(is_labeled, 4, -1), [4], is_labeled=is_labeled)
    assert get_statuses(match) == {4: "matched", 5: "new"}


@pytest.mark.parametrize("row_count", [0, 1, 5, 30, 300, 10_000])
def test_batches_from_the_training_distribution_do_not_drift(row_count):
    rng = np.random.default_rng(0)
    for _ in range(40):
        labels = rng.choice([0, 2, 5], row_count, p=[0.6, 0.35, 0.05])
        scores = np.where(rng.random(row_count) < 0.02, 2, 0.5)
        assert not measure_drift(labels, scores, TRAINING_SIZES, 200).is_drifted


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([60, 130, 10], True), ([1250, 750, 0], True), ([58_000, 37_000, 5000], False)],
)
def test_large_share_change_drifts_without_outlier_scores(sizes, expected):
    labels = np.repeat([0, 2, 5], sizes)
    drift = measure_drift(labels, np.full(len(labels), np.nan), TRAINING_SIZES, None)
    assert drift.reasons == ["cluster_shares"] * expected
    assert drift.outlier_share is None


def test_increase_of_outliers_drifts():
    labels = np.repeat([0, 2, 5, -1], [48, 28, 4, 20])
    drift = measure_drift(labels, np.where(labels < 0, 2, 0), TRAINING_SIZES, 100)
    assert (drift.reasons, drift.outlier_share) == (["outlier_share"], 0.2)
    assert drift.training_outlier_share == 0.01


def test_single_outlier_does_not_drift_when_training_had_none():
    assert not measure_drift([0], [3.0], TRAINING_SIZES, 0).is_drifted
