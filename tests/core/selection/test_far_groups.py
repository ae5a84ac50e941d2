import numpy as np

from loomsc_core.selection.far_groups import find_far_groups


def test_group_among_the_represented_rows_is_not_reported(context):
    values = np.random.default_rng(0).normal(size=(1030, 4)).astype(np.float32)
    values[:12, 0] += 50
    values[1000:, 1] += 50
    groups = find_far_groups(context.to_tensor(values), 10, n_represented=1000)
    assert [group.tolist() for group in groups] == [list(range(1000, 1030))]
