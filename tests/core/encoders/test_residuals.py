import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics import adjusted_rand_score

from loomsc_core import LoomSC
from loomsc_core.encoders import residuals
from tests.core.preprocessing.builders import compute_features
from tests.core.reference import to_numpy


def make_counts(rng, row_count=300, type_count=3, depth=400):
    """Cell types whose sequencing depth varies about tenfold."""
    classes = np.arange(row_count) % type_count
    profiles = rng.lognormal(0, 1, 500) * np.where(rng.random((type_count, 500)) < 0.1, 6, 1)
    depths = rng.lognormal(np.log(depth), 0.6, (row_count, 1))
    return rng.poisson(profiles[classes] / profiles.sum(1)[classes, None] * depths), classes


def test_counts_are_recognized_at_any_scale(rng):
    counts, _ = make_counts(rng)
    for scale in (1, 3.7, 1e-30, 1e200):
        assert residuals.find_count_quantum(counts * scale) == scale
    assert residuals.find_count_quantum(scipy.sparse.csr_array(counts)) == 1


@pytest.mark.parametrize(
    "make_samples",
    [
        lambda rng: rng.random((200, 300)) < 0.2,
        lambda rng: rng.binomial(2, 0.2, (200, 300)),
        lambda rng: rng.geometric(0.3, (200, 300)).clip(max=10),
        lambda rng: rng.geometric(0.3, (200, 30)).repeat(10, 1),
        lambda rng: rng.poisson(40, (200, 300)),
        lambda rng: np.log1p(make_counts(rng)[0]),
        lambda rng: make_counts(rng)[0] - 1,
        lambda rng: make_counts(rng)[0][:, :20],
    ],
    ids=["flags", "genotypes", "ratings", "pixels", "levels", "logarithms", "signed", "narrow"],
)
def test_other_values_are_not_counts(rng, make_samples):
    assert residuals.find_count_quantum(make_samples(rng)) is None


def test_features_match_the_dense_definition(context, rng, monkeypatch):
    monkeypatch.setattr(residuals, "_N_FEATURES", 100)
    counts, _ = make_counts(rng)
    expected = counts.sum(1, keepdims=True) * counts.sum(0) / counts.sum()
    pearson = (counts - expected) / np.sqrt(expected + expected**2 / 100 + 1e-20)
    pearson = pearson.clip(-np.sqrt(300), np.sqrt(300))
    step = residuals.fit_residual_projection(counts, 1.0, context)
    columns = step.columns.tolist()
    assert len(set(columns) & set(np.argsort(-pearson.var(0))[:100])) >= 98
    actual = to_numpy(step.compute_residuals(scipy.sparse.csr_array(counts.astype("f4"))))
    assert np.allclose(actual, np.arcsinh(pearson[:, columns] / 3), atol=1e-4)


def test_types_are_recovered_whatever_the_depth_scale_or_storage(device):
    counts, classes = make_counts(np.random.default_rng(0))
    model = LoomSC(3, device=device).fit(counts)
    assert model.resolved_["scaling"] == "counts"
    assert adjusted_rand_score(classes, model.labels_) > 0.95
    for samples in (scipy.sparse.csr_array(counts), counts * 0.37):
        assert np.array_equal(LoomSC(**model.resolved_).fit(samples).labels_, model.labels_)
    incomplete = np.where(counts == 0, np.nan, counts)
    assert np.array_equal(model.predict(incomplete), model.labels_)


def test_component_count_grows_with_the_number_of_types(context):
    rng = np.random.default_rng(0)
    few, many = (compute_features(make_counts(rng, 800, x, 1000)[0], context) for x in (3, 40))
    assert (few.kind, few.values.shape[1]) == ("embedding", 20)
    assert 35 <= many.values.shape[1] <= 50
