import numpy as np

from loomsc_core.encoders.counts import fit_term_projection
from tests.core.reference import to_numpy


def test_term_projection_preserves_cosines_at_any_scale(context, rng):
    counts = rng.poisson(0.05, (60, 500)).astype(float)
    counts[[0, 30, 59]] = 0
    unit = counts / np.linalg.norm(counts, axis=1, keepdims=True).clip(1e-9)
    terms = fit_term_projection(counts, "none", context)
    for scale in (1e-200, 1, 1e200):
        features = to_numpy(terms(scale * counts))
        assert np.allclose(features @ features.T, unit @ unit.T, atol=1e-4)
    assert not terms(counts[:1]).any()
