"""Outlier scores, second labels and confidence."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from loomsc_core import LoomSC
from loomsc_core.metrics import accuracy
from tests.core import reference

DATASETS = {
    "table": lambda: reference.make_separated_blobs(np.random.default_rng(0))[0],
    "wide": lambda: reference.make_separated_blobs(np.random.default_rng(0), 120, 300, 25)[0],
    "subspaces": lambda: reference.make_subspace_samples(600, 3, 0.1)[0],
}


@pytest.mark.parametrize("name", DATASETS)
def test_only_novel_rows_get_high_outlier_scores_and_low_confidence(device, name):
    samples = DATASETS[name]()
    model = LoomSC(3, device=device).fit(samples[::2])
    noise = np.random.default_rng(1).normal(size=samples[:30].shape)
    novel = model.predict_details(samples[:30] + 8 * samples.std() * noise)
    familiar = model.predict_details(samples[1::2])
    assert (familiar.outlier_scores > 1).mean() < 0.05 < 0.9 < (novel.outlier_scores > 1).mean()
    assert np.median(novel.confidence) < 0.1 < 0.6 < np.median(familiar.confidence)


def test_separate_labels_outliers_and_survives_saving(device, tmp_path):
    samples, classes = reference.make_separated_blobs(np.random.default_rng(0))
    samples[:4] += 30 * np.eye(4)
    assert LoomSC(3, device=device).fit_predict(samples).min() == 0
    model = LoomSC(3, outliers="separate", device=device).fit(samples)
    assert np.array_equal(model.labels_ == -1, model.outlier_scores_ > 1)
    assert set(model.labels_[:4]) == {-1} and model.second_labels_[:4].min() >= 0
    assert accuracy(classes, model.labels_) > 0.98
    summary = model.explain().report.summary
    assert sum(summary.cluster_sizes) + summary.n_outliers == len(samples)
    model.save(tmp_path / "model")
    prediction = LoomSC.load(tmp_path / "model", device).predict_details(samples)
    assert np.array_equal(prediction.labels, model.labels_)
    assert np.allclose(prediction.outlier_scores, model.outlier_scores_, rtol=1e-3)


def test_wrong_labels_have_low_confidence_and_a_correct_second_label(device):
    samples, classes = reference.make_separated_blobs(np.random.default_rng(0), 1500, distance=4)
    model = LoomSC(3, device=device).fit(samples)
    majority = np.array([np.bincount(classes[model.labels_ == x]).argmax() for x in range(3)])
    is_correct = majority[model.labels_] == classes
    assert roc_auc_score(is_correct, model.confidence_) > 0.85
    assert (majority[model.second_labels_] == classes)[~is_correct].mean() > 0.85


def test_split_of_one_cloud_has_low_confidence_and_stability(device):
    model = LoomSC(4, device=device).fit(np.random.default_rng(0).normal(size=(600, 5)))
    assert model.confidence_.max() < 0.25
    assert max(cluster.stability for cluster in model.explain().report.clusters) < 0.25
