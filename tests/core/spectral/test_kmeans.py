import numpy as np

from loomsc_core.spectral.kmeans import draw_seed_indices, fit_kmeans, run_lloyd


def test_seeding_among_copies_picks_distinct_indices(context):
    rows = context.to_tensor(np.repeat(np.eye(2, dtype="f"), 5, axis=0))
    for indices in draw_seed_indices(rows, 10, context, n_restarts=3).tolist():
        assert sorted(indices) == list(range(10))
        assert (indices[0] < 5) != (indices[1] < 5)


def test_kmeans_returns_no_empty_cluster(context):
    rows = context.to_tensor(np.array([[0.0], [0], [0], [1], [9]], "f"))
    assert set(fit_kmeans(rows, 4, context)[0].tolist()) == {0, 1, 2, 3}
    assert run_lloyd(rows, context.to_tensor(np.array([[0.0], [100]], "f")), context)[
        0
    ].tolist() == [0, 0, 0, 0, 1]
