"""Invariants of every fit, and the estimator interface."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from loomsc_core import LoomSC, metrics, pipeline
from loomsc_core.compute import devices
from loomsc_core.errors import InputError, LoomError
from loomsc_core.monitor import Monitor
from loomsc_core.params import Params
from tests.core import reference

DATASETS = {
    "subspaces": lambda: (reference.make_subspace_samples(noise=0.2)[0], 4),
    "table": lambda: (load_digits().data[:500], 10),
    "images": lambda: (load_digits().images[:400], 10),
}


@cache
def fit_dataset(name, device):
    samples, n_clusters = DATASETS[name]()
    return samples, LoomSC(n_clusters, device=device).fit(samples)


@pytest.fixture(params=DATASETS)
def fitted(request, device):
    """Shared between tests, which must not modify it."""
    return fit_dataset(request.param, device)


def refit_labels(model, samples):
    return LoomSC(**model.get_params()).fit(samples).labels_


def test_row_order_and_scale_leave_labels_unchanged(fitted):
    samples, model = fitted
    order = np.random.default_rng(0).permutation(len(samples))
    assert adjusted_rand_score(refit_labels(model, samples[order]), model.labels_[order]) == 1
    for scale in (1, 3.7, 1e-30, 1e200):
        assert np.array_equal(refit_labels(model, samples.astype(float) * scale), model.labels_)


def test_copies_share_label_and_leave_other_labels_unchanged(fitted):
    samples, model = fitted
    with_copies = LoomSC(**model.get_params()).fit(np.concatenate([samples, samples[[7] * 500]]))
    assert set(with_copies.labels_[len(samples) :]) == {with_copies.labels_[7]}
    assert adjusted_rand_score(with_copies.labels_[: len(samples)], model.labels_) == 1
    factor = with_copies.factor_
    assert np.allclose(factor.T @ factor, np.eye(factor.shape[1]), atol=1e-3)


@pytest.mark.parametrize(
    "make_samples", [reference.make_subspace_samples, reference.make_striped_images]
)
def test_zero_row_leaves_other_labels_unchanged(device, make_samples):
    samples, classes = make_samples()
    samples[5] = 0
    model = LoomSC(len(set(classes)), device=device).fit(samples)
    assert metrics.accuracy(np.delete(classes, 5), np.delete(model.labels_, 5)) == 1
    assert np.isfinite(model.confidence_).all()
    expected = refit_labels(model, np.delete(samples, 5, 0))
    assert adjusted_rand_score(expected, np.delete(model.labels_, 5)) == 1
    assert np.array_equal(model.predict(samples), model.labels_)


def test_clusters_are_numbered_by_descending_size_then_first_row(device):
    samples = np.repeat([[9.0, 9], [0, 5], [5, 0], [-7, -7]], [2, 3, 4, 3], axis=0)
    labels = LoomSC(4, device=device).fit_predict(samples)
    assert labels.tolist() == [3, 3, 1, 1, 1, 0, 0, 0, 0, 2, 2, 2]


@pytest.mark.parametrize(
    "options",
    [{}, {"affinity": "quadratic"}, {"preset": "deep", "joint_epochs": 1, "pretrain_epochs": 1}],
)
@pytest.mark.parametrize("n_distinct", [1, 2, 3, 9])
def test_fit_returns_k_clusters_up_to_distinct_row_count(device, n_distinct, options):
    samples = np.random.default_rng(0).normal(size=(n_distinct, 4))[np.arange(17) % n_distinct]
    for n_clusters in {1, min(2, n_distinct), n_distinct}:
        model = LoomSC(n_clusters, device=device, **options).fit(samples)
        assert len(set(model.labels_)) == model.n_clusters_ == n_clusters
        assert model.explain().report.summary.n_clusters == n_clusters
    with pytest.raises(ValueError, match=f"of its 17 samples, {n_distinct} are distinct"):
        LoomSC(n_distinct + 1, device=device, **options).fit(samples)


@pytest.mark.parametrize("geometry", ["auto", "whitened", "subspace"])
def test_zero_row_forms_cluster_when_k_equals_row_count(device, geometry):
    samples = np.vstack([np.eye(12)[:9], np.zeros(12)])
    assert len(set(LoomSC(10, geometry=geometry, device=device).fit_predict(samples))) == 10


@pytest.mark.parametrize("n_columns", [1, 2, 12])
@pytest.mark.parametrize("n_patterns", [2, 3, 8])
def test_predict_keeps_clusters_of_one_distinct_row(device, n_columns, n_patterns):
    distinct = np.unique(np.random.default_rng(0).integers(5, size=(n_patterns, n_columns)), axis=0)
    for samples in (distinct.repeat(10, 0), (distinct - distinct[0]).repeat(10, 0)):
        for n_clusters in (2, len(distinct)):
            model = LoomSC(n_clusters, device=device).fit(samples)
            assert np.array_equal(model.predict(samples), model.labels_)


def test_loaded_model_predicts_fitted_labels(fitted, device, tmp_path):
    samples, model = fitted
    (tmp_path / "link").symlink_to(tmp_path / "model.safetensors")
    model.save(tmp_path / "link")
    loaded = LoomSC.load(tmp_path / "model.safetensors", device)
    assert loaded.resolved_ == model.resolved_
    labels, confidence = loaded.predict_with_confidence(samples.reshape(len(samples), -1))
    assert np.array_equal(labels, model.labels_)
    assert np.allclose(confidence, model.confidence_, atol=0.01)
    perturbed = samples + np.random.default_rng(0).normal(0, 0.01 * samples.std(), samples.shape)
    assert (loaded.predict(perturbed) == model.labels_).mean() >= 0.99
    with pytest.raises(ValueError, match="expecting"):
        loaded.predict(samples[:, 1:])


def test_width_above_rank_warns_width_reduced(device):
    samples, classes = reference.make_subspace_samples()
    model = LoomSC(4, width=50, affinity="quadratic", device=device).fit(samples)
    assert metrics.accuracy(classes, model.labels_) == 1
    assert [notice.code for notice in model.warnings_] == ["width_reduced"]


def test_estimator_accepts_every_parameter():
    assert set(LoomSC().get_params()) ^ set(Params.model_fields) == {"seed", "random_state"}


def test_progress_increases_through_stages(device):
    class RecordingMonitor(Monitor):
        def progress(self, stage, fraction):
            observed.append((stage, fraction))

    observed = []
    LoomSC(3, device=device).fit(reference.make_striped_images()[0], monitor=RecordingMonitor())
    stages, fractions = zip(*observed, strict=True)
    assert list(dict.fromkeys(stages)) == [
        "preparing",
        "encoding",
        "searching",
        "factorizing",
        "clustering",
        "scoring",
    ]
    assert list(fractions) == sorted(fractions)
    assert 0.9 < fractions[-1] <= 1


def test_out_of_memory_retries_with_smaller_chunks(device, monkeypatch):
    def fail_until_small(samples, config, context, embedding_cache):
        sizes.append(devices.get_chunk_size(1, context.device))
        if len(sizes) < n_attempts:
            raise torch.OutOfMemoryError
        return fit(samples, config, context, embedding_cache)

    fit, sizes, n_attempts = pipeline.fit_model, [], 3
    samples, classes = reference.make_subspace_samples()
    monkeypatch.setattr(pipeline, "fit_model", fail_until_small)
    assert metrics.accuracy(classes, LoomSC(4, device=device).fit_predict(samples)) == 1
    assert sizes[2] == sizes[0] // 16
    n_attempts = 99
    with pytest.raises(LoomError, match="GB free"):
        LoomSC(4, device=device).fit(samples)


def test_peak_memory_is_far_below_quadratic():
    """An n×n array of these samples would take 14 GB."""
    program = """
import resource
from loomsc_core import LoomSC
from loomsc_core.synthetic import union_of_subspaces
X, _ = union_of_subspaces(60_000, 4, n_features=50, noise=0.1)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for options in ({"affinity": "quadratic"}, {"neighbors": 8}):
    LoomSC(4, device="cpu", **options).fit(X).explain()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    peak_growth = int(
        subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    )
    assert peak_growth * (1 if sys.platform == "darwin" else 1024) < 0.6e9


@parametrize_with_checks([LoomSC(n_clusters=2, device="cpu")])
def test_estimator_passes_scikit_learn_check(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


def test_reordered_data_frame_columns_are_rejected_after_saving(tmp_path):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(reference.make_subspace_samples()[0]).add_prefix("column_")
    fitted = LoomSC(4, random_state=np.random.RandomState(0)).fit(frame)
    fitted.save(tmp_path / "model")
    for model in (fitted, LoomSC.load(tmp_path / "model")):
        assert model.feature_names_in_.tolist() == frame.columns.tolist()
        assert np.array_equal(model.predict(frame), fitted.labels_)
        with pytest.raises(InputError, match="same order"):
            model.predict(frame[frame.columns[::-1]])
    assert fitted.resolved_["random_state"] == np.random.RandomState(0).randint(2**32)
