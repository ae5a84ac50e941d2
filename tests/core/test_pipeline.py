"""The default preset recovers the clusters of many kinds of data, and their number."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_breast_cancer, load_digits, make_blobs, make_circles, make_moons

from loomsc_core import LoomSC, validation
from loomsc_core.metrics import accuracy
from loomsc_core.synthetic import union_of_subspaces
from tests.core import reference


def make_grid_of_blobs():
    return make_blobs(
        800, centers=[[8 * i, 8 * j] for i in range(4) for j in range(4)], random_state=0
    )


def make_mixed_units():
    samples, classes = make_blobs(400, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    income = np.random.default_rng(0).normal(5e4, 1e4, (400, 1))
    return np.hstack([samples * [1e-3, 1], income]), classes


def make_few_informative_columns():
    samples, classes = make_blobs(400, centers=[[0, 0], [60, 0], [0, 60]], random_state=0)
    return np.hstack([samples, np.random.default_rng(0).normal(size=(400, 150))]), classes


def make_large_offset():
    samples, classes = make_blobs(300, centers=[[0, 0], [9, 0], [18, 0]], random_state=0)
    return samples + 1e10, classes


def make_one_column():
    return make_blobs(300, centers=[[0], [10], [20]], random_state=0)


def make_outlier():
    samples, classes = make_blobs(300, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    samples[0] = 1e7
    return samples, classes


def make_word_counts():
    rng, classes = np.random.default_rng(0), np.arange(300) % 3
    topics = rng.dirichlet(np.full(20_000, 0.01), 3) + 1 / np.arange(1, 20_001) / 5
    counts = [rng.multinomial(rng.integers(40, 400), x / x.sum()) for x in topics[classes]]
    return scipy.sparse.csr_array(np.array(counts)), classes


def make_rounded():
    samples, classes = make_blobs(1000, centers=[[0, 0], [6, 0], [0, 6]], random_state=0)
    return samples.round(), classes


def make_three_rows_repeated():
    return np.repeat(np.eye(3), 100, 0), np.arange(300) // 100


def make_colors():
    """The same textures in three hues of equal brightness."""
    images, classes = reference.make_striped_images(90, k=1)[0], np.arange(90) % 3
    return images[..., None] * (0.5 + 0.4 * np.eye(3))[classes, None, None], classes


def make_intersecting_subspaces():
    return union_of_subspaces(1200, 8, n_features=20, dimensions=(4, 4))


DATASETS = {
    "moons": lambda: make_moons(500, noise=0.06, random_state=0),
    "circles": lambda: make_circles(600, noise=0.04, factor=0.5, random_state=0),
    "unbalanced": lambda: make_blobs(
        [900, 100, 30], centers=[[0, 0], [9, 0], [0, 9]], random_state=0
    ),
    "opposite": lambda: make_blobs(200, centers=[[-5.0] * 30, [5.0] * 30], random_state=0),
    "stripes": reference.make_striped_images,
    "large images": lambda: (lambda x, y: (x.repeat(8, 1).repeat(8, 2), y))(
        *reference.make_striped_images(60)
    ),
} | {
    make_samples.__name__.removeprefix("make_"): make_samples
    for make_samples in (
        make_grid_of_blobs,
        make_mixed_units,
        make_few_informative_columns,
        make_large_offset,
        make_one_column,
        make_outlier,
        make_word_counts,
        make_rounded,
        make_three_rows_repeated,
        make_colors,
        make_intersecting_subspaces,
    )
}


@pytest.mark.parametrize("name", DATASETS)
def test_separated_clusters_are_recovered_with_given_k(device, name):
    samples, classes = DATASETS[name]()
    n_clusters = len(set(classes))
    model = LoomSC(n_clusters, device=device).fit(samples)
    assert accuracy(classes, model.labels_) >= 0.99
    assert model.factor_.shape[1] >= n_clusters
    assert np.array_equal(LoomSC(**model.resolved_).fit(samples).labels_, model.labels_)


@pytest.mark.parametrize(
    "name",
    [
        "grid_of_blobs",
        "unbalanced",
        "opposite",
        "word_counts",
        "mixed_units",
        "three_rows_repeated",
    ],
)
def test_auto_k_equals_number_of_separated_clusters(device, name):
    samples, classes = DATASETS[name]()
    model = LoomSC(device=device).fit(samples)
    assert model.n_clusters_ == len(set(classes))
    assert np.array_equal(LoomSC(**model.resolved_).fit(samples).labels_, model.labels_)


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("n", [300, 6000])
def test_independent_subspaces_select_quadratic_affinity_at_signal_rank(device, n, noise):
    samples, classes = union_of_subspaces(n, noise=noise)
    model = LoomSC(10, device=device).fit(samples)
    assert accuracy(classes, model.labels_) >= 0.998
    rank = np.linalg.matrix_rank(union_of_subspaces(300)[0], 1e-4)
    assert (model.resolved_["affinity"], model.resolved_["width"]) == ("quadratic", rank)
    assert np.array_equal(LoomSC(**model.resolved_).fit(samples).labels_, model.labels_)


@pytest.mark.parametrize("n_clusters", [1, 2, 7, 30])
def test_auto_k_equals_number_of_noisy_subspaces(device, n_clusters):
    samples, _ = union_of_subspaces(50 * n_clusters, n_clusters, noise=0.3, seed=n_clusters)
    assert LoomSC(device=device).fit(samples).n_clusters_ == n_clusters


def test_quadratic_affinity_on_two_columns_uses_kernel_features(device):
    samples, classes = make_grid_of_blobs()
    model = LoomSC(16, affinity="quadratic", device=device).fit(samples)
    assert model.resolved_["geometry"] == "affine"
    assert accuracy(classes, model.labels_) > 0.9


def test_breast_cancer_accuracy_exceeds_88_percent(device):
    samples, classes = load_breast_cancer(return_X_y=True)
    assert accuracy(classes, LoomSC(2, device=device).fit_predict(samples)) > 0.88


def test_confident_half_and_held_out_rows_of_digits_are_accurate(device):
    samples, classes = load_digits(return_X_y=True)
    model = LoomSC(10, device=device).fit(samples[::2])
    train_classes, is_confident = classes[::2], model.confidence_ > np.median(model.confidence_)
    cluster_classes = np.array(
        [np.bincount(train_classes[model.labels_ == x]).argmax() for x in range(10)]
    )
    right = cluster_classes[model.labels_] == train_classes
    assert right[is_confident].mean() > right[~is_confident].mean() + 0.03
    assert 0 <= model.confidence_.min() <= model.confidence_.max() <= 1
    assert (
        cluster_classes[model.predict(samples[1::2])] == classes[1::2]
    ).mean() > right.mean() - 0.04


@pytest.mark.parametrize("name", ["moons", "stripes", "word_counts"])
def test_samples_beyond_landmarks_are_labeled_by_the_head(device, name, monkeypatch):
    samples, classes = DATASETS[name]()
    monkeypatch.setattr(validation, "_MAX_LANDMARKS", len(classes) * 3 // 4)
    model = LoomSC(len(set(classes)), affinity="sharpened", device=device).fit(samples)
    assert accuracy(classes, model.labels_) >= 0.99
    result = model.explain()
    assert result.report.diagnostics.sampled["block_affinity"] == len(classes) * 3 // 4
    nearest_labels = [result.neighbors(row, 3)[0].label for row in range(len(classes))]
    assert (nearest_labels == model.labels_).mean() >= 0.99


@pytest.mark.parametrize("informative", ["narrow", "wide"])
def test_clusters_of_large_table_are_found_in_columns_of_any_unit(device, informative):
    rng = np.random.default_rng(0)
    classes, samples = rng.integers(3, size=6300), rng.normal(size=(6300, 12))
    if informative == "narrow":
        samples[:, :6] += 9 * classes[:, None]
        samples[:, 6:] *= 1000
    else:
        samples[:, 0] += 40 * classes
    model = LoomSC(3, device=device).fit(samples)
    assert model.resolved_["scaling"] == "standard"
    assert accuracy(classes, model.labels_) > 0.99
    assert np.array_equal(LoomSC(**model.resolved_).fit(samples).labels_, model.labels_)
