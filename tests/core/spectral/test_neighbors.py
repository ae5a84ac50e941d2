import numpy as np
import pytest

from loomsc_core.compute.linalg import normalize_rows
from loomsc_core.spectral.neighbors import find_nearest_neighbors
from tests.core.reference import to_numpy


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize(
    ("n_rows", "n_neighbors"), [(2, 1), (5, 1), (9, 8), (61, 2), (899, 5), (2003, 30)]
)
def test_nearest_neighbors_equal_brute_force(context, rng, signed, n_rows, n_neighbors):
    rows = normalize_rows(context.to_tensor(rng.standard_normal((n_rows, 7), "f")))
    cosines = to_numpy(rows) @ to_numpy(rows).T
    similarities = (1 + cosines) / 2 if signed else np.abs(cosines)
    np.fill_diagonal(similarities, -1)
    neighbors = find_nearest_neighbors(rows, n_neighbors, context, signed=signed)
    assert np.allclose(
        to_numpy(neighbors.similarities), -np.sort(-similarities)[:, :n_neighbors], atol=1e-5
    )
    assert np.allclose(
        np.take_along_axis(similarities, neighbors.indices.numpy(force=True), 1),
        to_numpy(neighbors.similarities),
        atol=1e-5,
    )
