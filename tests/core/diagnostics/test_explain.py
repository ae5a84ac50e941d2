"""Every diagnostic against a dense computation on the affinity that gave the labels."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.neighbors import KNeighborsClassifier

from loomsc_core import LoomSC
from loomsc_core.result import neighbors
from loomsc_core.synthetic import union_of_subspaces
from tests.core import reference


def build_dense_affinity(model, result):
    arrays = result.arrays
    if model.resolved_["affinity"] == "quadratic":
        return reference.compute_quadratic_affinity(model.factor_)
    parts = (arrays["graph_weights"], arrays["graph_targets"], arrays["graph_offsets"])
    return (
        scipy.sparse.csr_array(parts)
        .toarray()[np.ix_(arrays["position"], arrays["position"])]
        .astype(float)
    )


def get_warning_codes(samples, n_clusters, device):
    return {
        x.code for x in LoomSC(n_clusters, device=device).fit(samples).explain().report.warnings
    }


@pytest.mark.parametrize("n", [180, 900])
@pytest.mark.parametrize("affinity", ["quadratic", "sharpened"])
def test_diagnostics_equal_dense_reference(device, affinity, n, tmp_path):
    samples, classes = (
        reference.make_subspace_samples(n, 3, noise=0.2)
        if affinity == "quadratic"
        else load_digits(n_class=6, return_X_y=True)
    )
    samples, classes = samples[:n], classes[:n]
    model = LoomSC(3, affinity=affinity, device=device).fit(samples)
    result = model.explain(classes)
    report, diagnostics, labels = result.report, result.report.diagnostics, model.labels_
    dense, members = build_dense_affinity(model, result), np.eye(3)[labels]

    spectrum = reference.compute_normalized_spectrum(dense)
    assert np.allclose(dense, dense.T)
    assert np.allclose(model.eigenvalues_, spectrum[:3], atol=1e-4)
    assert np.allclose(diagnostics.eigenvalues, spectrum[:13], atol=1e-3)
    assert diagnostics.eigengap == pytest.approx(spectrum[2] - spectrum[3], abs=1e-3)
    degrees = dense.sum(1)
    assert list(diagnostics.degrees.model_dump().values()) == pytest.approx(
        [degrees.min(), np.median(degrees), degrees.mean(), degrees.max(), 0], 1e-3
    )
    blocks = members.T @ dense @ members
    assert np.allclose(diagnostics.block_affinity, blocks / blocks.sum(), atol=1e-5)
    assert np.allclose(diagnostics.conductance, 1 - blocks.diagonal() / blocks.sum(1), atol=1e-5)
    assert max(diagnostics.residuals.model_dump().values()) < 2e-3
    assert diagnostics.sampled == {}
    for cluster in report.clusters:
        is_member = labels == cluster.label
        assert cluster.size == is_member.sum()
        assert cluster.connectivity == pytest.approx(
            1 - reference.compute_normalized_spectrum(dense[np.ix_(is_member, is_member)])[1],
            abs=1e-3,
        )
        ordered = np.sort(model.confidence_[is_member])
        assert is_member[cluster.exemplars].all()
        assert model.confidence_[cluster.exemplars].mean() > ordered.mean() - 0.01
        assert np.array_equal(model.confidence_[cluster.least_sure], ordered[:8])

    order, cells = np.argsort(labels, kind="stable"), np.bincount(report.heatmap.labels)
    parts = [
        x
        for k in range(3)
        for is_member in [np.flatnonzero(labels == k)]
        for x in [
            is_member[np.arange(len(is_member)) * cells[k] // len(is_member) == c]
            for c in range(cells[k])
        ]
    ]
    assert np.array_equal(np.concatenate(parts), order)
    averaging = np.stack([np.isin(np.arange(n), x) / len(x) for x in parts])
    assert np.allclose(report.heatmap.matrix, averaging @ dense @ averaging.T, atol=1e-6)

    result.save(tmp_path)
    nearest = neighbors(lambda name: np.load(tmp_path / f"{name}.npy"), 11, 3)
    affinities = np.where(np.arange(n) == 11, 0, dense[11])
    assert [x.affinity for x in nearest] == pytest.approx(np.sort(affinities)[::-1][:3], 1e-3)
    assert [affinities[x.index] for x in nearest] == pytest.approx(
        [x.affinity for x in nearest], 1e-3
    )

    points = np.column_stack([report.embedding.x, report.embedding.y])
    assert np.array_equal(labels[report.embedding.indices], report.embedding.labels)
    assert (
        KNeighborsClassifier().fit(points[::2], labels[::2]).score(points[1::2], labels[1::2])
        > 0.95
    )


def test_sampled_diagnostics_are_close_and_marked_as_sampled(device):
    samples, classes = union_of_subspaces(40_000, 3, n_features=40, dimensions=(4, 7), noise=0.2)
    model = LoomSC(3, device=device).fit(samples)
    report = model.explain().report
    diagnostics, factor = report.diagnostics, model.factor_.astype(float)

    def compute_exact_spectrum(rows):
        features = np.einsum("ni,nj->nij", rows, rows).reshape(len(rows), -1)
        features /= np.sqrt(features @ features.sum(0))[:, None]
        return np.linalg.eigvalsh(features.T @ features)[::-1]

    assert np.allclose(model.eigenvalues_, compute_exact_spectrum(factor)[:3], atol=1e-4)
    assert diagnostics.eigenvalues == pytest.approx(compute_exact_spectrum(factor)[:13], 0.1)
    is_member = [factor[model.labels_ == label] for label in range(3)]
    assert diagnostics.connectivity == pytest.approx(
        [1 - compute_exact_spectrum(x)[1] for x in is_member], 0.1
    )
    moments = np.stack([(x.T @ x).ravel() for x in is_member])
    assert np.allclose(diagnostics.block_affinity, moments @ moments.T / factor.shape[1], atol=1e-5)
    assert set(diagnostics.sampled) == {"eigenvalues_past_k", "connectivity"}
    assert report.heatmap.sample_size == 2048
    assert report.embedding.sample_size == len(report.embedding.x) == 2000
    clean = union_of_subspaces(300, 3, n_features=40, dimensions=(4, 7))
    ranks = [np.linalg.matrix_rank(clean[0][clean[1] == x], 1e-4) for x in range(3)]
    assert [x.subspace_dimension for x in report.clusters] == [
        ranks[classes[x.exemplars[0]]] for x in report.clusters
    ]


def test_zero_degrees_are_counted_and_unlabeled_rows_are_not_scored(device):
    samples, classes = reference.make_subspace_samples()
    samples[[3, 4]], classes[[3, 4]] = 0, -1
    diagnostics = LoomSC(4, device=device).fit(samples).explain(classes).report.diagnostics
    assert (diagnostics.degrees.zero_count, diagnostics.degrees.min, diagnostics.scores.acc) == (
        2,
        0,
        1,
    )


@pytest.mark.parametrize("n_clusters", ["auto", 2, 5])
@pytest.mark.parametrize("shape", [(500, 2), (300, 30), (200, 500), (200, 12, 12)])
def test_gaussian_noise_warns_no_structure(device, shape, n_clusters):
    assert "no_structure" in get_warning_codes(
        np.random.default_rng(0).normal(size=shape), n_clusters, device
    )


def test_separated_clusters_get_no_warning(device):
    blobs = make_blobs(600, 8, centers=4, random_state=0)[0]
    for samples in (
        blobs,
        reference.make_subspace_samples()[0],
        reference.make_subspace_samples(noise=0.3)[0],
    ):
        assert (
            get_warning_codes(samples, 4, device)
            == get_warning_codes(samples, "auto", device)
            == set()
        )
    assert get_warning_codes(make_moons(600, noise=0.05, random_state=0)[0], 2, device) == set()


def test_wrong_n_clusters_warns_to_split_or_merge(device):
    samples = make_blobs(600, 8, centers=4, random_state=0)[0]
    assert get_warning_codes(samples, 3, device) == {"cluster_in_pieces"}
    assert get_warning_codes(samples, 6, device) - {"unstable_clusters"} == {
        "clusters_belong_together"
    }
