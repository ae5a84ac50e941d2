import numpy as np
import pytest
import scipy.sparse

from loomsc_core.sampling.deduplication import deduplicate_rows
from loomsc_core.validation import compute_statistics


@pytest.mark.parametrize("convert", [np.float64, np.float32, scipy.sparse.csr_array])
def test_rows_are_copies_exactly_when_values_and_missing_cells_match(context, rng, convert):
    alphabet = np.array([0.0, -0.0, np.nan, -np.nan, 1, -1, 1e37])
    codes = rng.integers(7, size=(5000, 3))
    _, expected = np.unique(np.array([0, 0, 1, 1, 2, 3, 4])[codes], axis=0, return_inverse=True)
    samples = convert(alphabet[codes])
    position = deduplicate_rows(samples, context).position
    assert len(set(zip(position, expected, strict=True))) == len(set(position)) == 125
    assert compute_statistics(samples).n_distinct == 125
    order = rng.permutation(5000)
    assert np.array_equal(deduplicate_rows(samples[order], context).position, position[order])
