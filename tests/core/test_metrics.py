import pytest

from loomsc_core import metrics


def test_scores_match_worked_example():
    scores = metrics.scores([0, 0, 0, 1, 1, 2], [5, 5, 7, 7, 7, 7])
    assert scores.acc == pytest.approx(4 / 6)
    assert scores.ari == pytest.approx((2 - 4 * 7 / 15) / (5.5 - 4 * 7 / 15))
    assert metrics.scores(["a", "b", "b"], [1, 0, 0]).nmi == 1
