"""The default search on data that misleads a single method."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from loomsc_core import InputError, LoomSC
from tests.core.preprocessing.builders import make_customers, make_table
from tests.core.reference import make_separated_blobs


def assert_recovered(model, classes, min_ari=0.9):
    assert adjusted_rand_score(classes, model.labels_) >= min_ari
    assert model.n_clusters_ == len(set(classes))


@pytest.mark.parametrize("row_count", [600, 5000])
def test_customer_segments_are_found_by_a_mixture_or_diffusion(device, row_count):
    table, segments = make_customers(np.random.default_rng(1), row_count)
    model = LoomSC(device=device).fit(make_table(table))
    assert_recovered(model, segments)
    assert model.resolved_["route"] in ("mixture", "diffusion")


def test_independent_binary_columns_add_no_cluster(device):
    rng = np.random.default_rng(0)
    samples, classes = make_separated_blobs(rng)
    model = LoomSC(device=device).fit(np.c_[samples, 20 * rng.integers(2, size=(len(samples), 3))])
    assert_recovered(model, classes)
    assert model.feature_weights_[-3:].tolist() == [0, 0, 0]


def test_near_duplicates_take_no_cluster(device):
    rng = np.random.default_rng(0)
    samples, classes = make_separated_blobs(rng, dimension=30)
    sources = np.arange(6).repeat(50)
    copies = samples[sources] + rng.normal(0, 1e-3, (len(sources), 30))
    assert_recovered(
        LoomSC(device=device).fit(np.r_[samples, copies]), np.r_[classes, classes[sources]]
    )


@pytest.mark.parametrize("n_clusters", ["auto", 3])
def test_thin_spirals_are_followed(device, n_clusters):
    classes, radii = np.arange(3).repeat(120), np.tile(np.linspace(0.2, 1, 120), 3)
    points = radii * np.exp(1j * (8 * radii + 2 * np.pi * classes / 3))
    assert_recovered(
        LoomSC(n_clusters, device=device).fit(np.c_[points.real, points.imag]), classes
    )


def test_few_rows_of_many_columns_are_clustered(device):
    rng, classes = np.random.default_rng(0), np.arange(60) % 3
    samples = 0.4 * rng.normal(size=(3, 500))[classes] + rng.normal(size=(60, 500))
    assert_recovered(LoomSC(device=device).fit(samples), classes)


def test_single_column_with_three_modes_has_three_clusters(device):
    rng, classes = np.random.default_rng(0), np.arange(3000) % 3
    assert_recovered(LoomSC(device=device).fit(rng.normal(7 * classes)[:, None]), classes)


def test_automatic_count_exceeds_150(device):
    rng, classes = np.random.default_rng(0), np.arange(3200) % 160
    samples = rng.normal(size=(160, 32))[classes] + rng.normal(0, 0.25, (3200, 32))
    assert_recovered(LoomSC(device=device).fit(samples), classes, 0.99)


@pytest.mark.parametrize("dimension", [1, 2, 10])
@pytest.mark.parametrize("name", ["normal", "uniform", "lognormal", "exponential", "student"])
def test_unimodal_cloud_is_one_cluster_with_low_confidence(device, name, dimension):
    rng, shape = np.random.default_rng(0), (600, dimension)
    samples = rng.standard_t(2, shape) if name == "student" else getattr(rng, name)(size=shape)
    model = LoomSC(device=device).fit(samples)
    assert model.n_clusters_ == 1
    assert model.confidence_.max() < 0.25


@pytest.mark.parametrize("n_clusters", ["auto", 3])
def test_far_groups_among_the_landmarks_get_clusters(device, n_clusters):
    classes = np.repeat([0, 1, 2], [2000, 20, 10])
    samples = (
        np.random.default_rng(0).normal(size=(2030, 10))
        + 12 * np.eye(10)[classes] * (classes > 0)[:, None]
    )
    assert_recovered(LoomSC(n_clusters, device=device).fit(samples), classes, 0.97)


def test_far_group_of_20_in_200_000_is_found_unless_below_min_cluster_size(device):
    samples, classes = make_separated_blobs(np.random.default_rng(0), 200_000)
    samples[:20, 3], classes[:20] = samples[:20, 3] + 40, 3
    model = LoomSC(device=device).fit(samples)
    assert np.flatnonzero(model.labels_ == 3).tolist() == list(range(20))
    bounded = LoomSC(3, min_cluster_size=50, outliers="separate", device=device)
    bounded.fit(samples[:3000])
    assert set(bounded.labels_[:20]) == {-1}


def test_min_cluster_size_removes_small_clusters(device):
    samples, classes = make_separated_blobs(np.random.default_rng(0))
    is_kept = (classes < 2) | (np.arange(len(classes)) < 120)
    assert LoomSC(device=device).fit(samples[is_kept]).n_clusters_ == 3
    assert (
        np.bincount(LoomSC(min_cluster_size=60, device=device).fit_predict(samples[is_kept])).min()
        >= 60
    )


@pytest.mark.parametrize("route", ["auto", "graph", "diffusion", "mixture", "density"])
def test_every_route_is_repeated_by_resolved_and_by_predict(device, route):
    samples = make_moons(400, noise=0.12, random_state=0)[0].round(2)
    model = LoomSC(route=route, device=device).fit(samples)
    assert route in ("auto", model.resolved_["route"])
    assert np.array_equal(LoomSC(**model.resolved_).fit_predict(samples), model.labels_)
    assert np.array_equal(model.predict(samples), model.labels_)
    result = model.explain()
    tried = result.report.diagnostics.candidates_tried
    assert tried[0].route == model.resolved_["route"]
    assert {x.route for x in tried} == {"graph", "diffusion", "mixture", "density"}
    # The affinity is between samples: it crosses the clusters wherever their members are close.
    assert min(result.report.diagnostics.conductance) > 0
    assert len(result.neighbors(0, 5)) == 5


def test_route_that_does_not_apply_is_refused():
    with pytest.raises(InputError, match="route=mixture does not apply"):
        LoomSC(2, route="mixture").fit(np.eye(6))


def test_flattened_images_under_varying_illumination_are_grouped_by_object(device):
    """Illumination dominates Euclidean distances, but leaves each object in its subspace."""
    rng = np.random.default_rng(0)
    classes = np.repeat(np.arange(12), 40)
    textures = gaussian_filter(rng.normal(size=(12, 24, 24)), (0, 1.5, 1.5))
    y, x = np.mgrid[-1:1:24j, -1:1:24j]
    lights = np.tensordot(rng.normal(size=(len(classes), 4)), [x, y, x * y, x * x], 1)
    images = (
        (2 + lights) * (1 + 0.5 * textures[classes]) * rng.uniform(0.3, 1, (len(classes), 1, 1))
    )
    samples = (images + 0.05 * rng.normal(size=images.shape)).reshape(len(classes), -1)
    model = LoomSC(12, device=device).fit(samples)
    assert_recovered(model, classes, 0.8)
    assert model.resolved_["route"] in ("graph", "quadratic")
