"""Other levels of the hierarchy, and other cluster numbers."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from loomsc_core import InputError, LoomSC
from loomsc_core.diagnostics import explain
from loomsc_core.fit_result import restore_fit
from loomsc_core.params import Params
from loomsc_core.pipeline import fit_samples
from loomsc_core.recut import recut_fit, renumber_fit
from loomsc_core.tree import cut_linkage
from tests.core import reference


def make_nested_blobs():
    """Three distant groups of two blobs each."""
    classes = np.arange(600) % 6
    centers = 40 * np.eye(6)[classes // 2] + 7 * np.eye(6)[3 + classes % 2]
    return centers + np.random.default_rng(0).normal(size=(600, 6)), classes


@pytest.mark.parametrize("n_clusters", ["auto", 3, 6])
def test_both_levels_of_nested_blobs_are_offered_and_recovered(device, n_clusters):
    samples, classes = make_nested_blobs()
    model = LoomSC(n_clusters, device=device).fit(samples)
    levels = [level.n_clusters for level in model.hierarchy_.levels]
    assert levels[0] == model.n_clusters_ and {3, 6} <= set(levels)
    assert model.hierarchy_.merges[-1].size == len(samples)
    for k, expected in ((3, classes // 2), (6, classes)):
        assert adjusted_rand_score(expected, model.recut(k).labels_) > 0.98


@pytest.mark.parametrize("k", [1, 2, 17])
def test_recut_is_nested_and_its_saved_model_predicts_it(device, k, tmp_path):
    samples, _ = make_nested_blobs()
    model = LoomSC(6, device=device).fit(samples)
    other = model.recut(k)
    assert len(set(zip(model.labels_, other.labels_, strict=True))) == max(k, 6)
    assert other.explain().report.summary.cluster_sizes == sorted(
        np.bincount(other.labels_), reverse=True
    )
    other.save(tmp_path / "model")
    assert np.array_equal(LoomSC.load(tmp_path / "model", device).predict(samples), other.labels_)
    assert np.array_equal(other.recut(6).labels_, model.labels_)
    with pytest.raises(InputError, match="leaves"):
        model.recut(900)


@pytest.mark.parametrize("make_samples", [make_nested_blobs, reference.make_subspace_samples])
def test_restored_fit_gives_the_same_recut(device, make_samples):
    fit = fit_samples(make_samples()[0], Params(n_clusters=4, device=device))
    restored = restore_fit(fit.model, explain(fit, None).arrays.__getitem__)
    expected, actual = (explain(recut_fit(x, 2), None) for x in (fit, restored))
    assert np.array_equal(actual.arrays["labels"], expected.arrays["labels"])
    assert actual.report.diagnostics.conductance == expected.report.diagnostics.conductance


def test_renumbered_fit_reports_and_predicts_the_new_labels(context):
    samples, _ = make_nested_blobs()
    fit = fit_samples(samples, Params(n_clusters=3, device=context.device.type))
    renumbered, expected = (
        renumber_fit(fit, [7, 0, 4]),
        np.array([7, 0, 4])[fit.build_prediction().labels],
    )
    result = explain(renumbered, None)
    assert np.array_equal(result.arrays["labels"], expected)
    assert np.array_equal(renumbered.model.predict(samples, context).labels, expected)
    assert all(set(expected[x.exemplars]) == {x.label} for x in result.report.clusters)


def test_cut_linkage_equals_scipy(rng):
    tree = linkage(rng.normal(size=(70, 2)), "single")
    for k in (1, 5, 69):
        assert (
            adjusted_rand_score(
                cut_linkage(tree[:, :2].astype(int), k), fcluster(tree, k, "maxclust")
            )
            == 1
        )
