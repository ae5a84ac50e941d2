import pytest

from loomsc_core.report import Heatmap


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [([[9, 0.5], [0.25, 9]], 0.5), ([[9, 0], [0, 9]], 1), ([[0, *range(1, 101)]], 96)],
)
def test_color_max_is_quantile_of_positive_off_diagonal_cells(matrix, expected):
    heatmap = Heatmap(matrix=matrix, labels=[0] * len(matrix), sample_size=None)
    assert heatmap.model_dump()["color_max"] == expected
    assert Heatmap.model_validate_json(heatmap.model_dump_json()) == heatmap
