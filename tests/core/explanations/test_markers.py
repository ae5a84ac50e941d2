import numpy as np
import pytest
from scipy.sparse import csr_array

from loomsc_core.explanations import explain_clusters, explain_sample

GENES = [f"gene{index}" for index in range(60)]
OPTIONS = {"feature_names": GENES, "resolved": {"scaling": "counts"}}


@pytest.fixture
def cells():
    """Cluster i has the markers 3i to 3i + 2. Cluster 1 has ten times the depth."""
    labels = np.repeat([0, 1, 2], [300, 200, 6])
    rates = np.ones((3, 60))
    rates[:, :9] = np.where(np.arange(9) // 3 == np.arange(3)[:, None], 6, 0.1)
    return np.random.default_rng(0).poisson((rates * [[1], [10], [1]])[labels]), labels


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_markers_are_found_regardless_of_depth_and_cluster_size(cells, convert):
    counts, labels = cells
    explanations = explain_clusters(convert(counts), labels, **OPTIONS)
    for label, explanation in enumerate(explanations):
        assert set(explanation.name.split(", ")) == set(GENES[3 * label : 3 * label + 3])
        marker = explanation.top_features[0]
        is_present = counts[:, GENES.index(marker.feature)] > 0
        assert marker.cluster_share == pytest.approx(is_present[labels == label].mean())
        assert marker.overall_share == pytest.approx(is_present.mean())
        assert marker.log2_fold_change > 4
    evidence = explain_sample(convert(counts[-1:]), *explanations[::-2], feature_names=GENES)
    assert (evidence[0].feature in GENES[6:9], evidence[0].favors) == (True, "own")


def test_deeply_sequenced_cluster_gets_no_strong_false_marker(cells):
    deep = explain_clusters(*cells, **OPTIONS)[1]
    assert {f.feature for f in deep.top_features if f.score > 0.2} == set(GENES[3:6])


def test_sparse_input_is_not_modified(cells):
    matrix = csr_array(cells[0].astype(float))
    explain_clusters(matrix, cells[1], **OPTIONS)
    np.testing.assert_array_equal(matrix.toarray(), cells[0])


def test_matrix_of_zeros_gives_plain_names():
    explanations = explain_clusters(csr_array((4, 60)), [0, 0, 1, 1], **OPTIONS)
    assert [explanation.name for explanation in explanations] == ["Cluster 0", "Cluster 1"]


def test_sparse_matrix_with_negative_values_gets_column_profiles():
    samples = csr_array(np.repeat([[-4.0, 0], [0, 0]], 20, axis=0))
    assert explain_clusters(samples, np.repeat([0, 1], 20))[0].name == "low column 0"


def test_random_labels_give_no_markers():
    rng = np.random.default_rng(0)
    counts, labels = rng.poisson(0.5, (600, 2000)), rng.integers(3, size=600)
    explanations = explain_clusters(counts, labels, resolved={"scaling": "counts"})
    assert [explanation.top_features for explanation in explanations] == [[], [], []]
