import io

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from tests.core.readers.builders import make_mat5, make_mat73


def make_sparse_npz(matrix):
    file = io.BytesIO()
    sp.save_npz(file, matrix)
    return file.getvalue()


@pytest.mark.parametrize(
    ("input_dtype", "expected_dtype"),
    [("u1", "u1"), ("?", "u1"), ("f2", "f4"), ("f4", "f4"), (">f4", "f4"), ("f8", "f8")],
)
def test_array_dtype_converts_to_supported_dtype(read_dataset, input_dtype, expected_dtype):
    array = np.asfortranarray([[1, 0, 7], [3, 9, 0]]).astype(input_dtype)
    samples = read_dataset(array).samples
    assert samples.dtype == expected_dtype
    assert_array_equal(samples, array)


def test_large_integers_stay_exact(read_dataset):
    array = np.array([[2**40 + 1, -3], [2**40 + 2, 4]])
    assert_array_equal(read_dataset(array).samples, array)


@pytest.mark.parametrize(
    "save",
    [
        make_sparse_npz,
        lambda matrix: make_sparse_npz(matrix.tocsc()),
        lambda matrix: make_sparse_npz(sp.coo_matrix(matrix)),
        lambda matrix: make_mat5({"X": matrix}),
        lambda matrix: make_mat73({"X": matrix}),
    ],
)
def test_sparse_matrix_becomes_canonical_csr(read_dataset, save):
    matrix = sp.random_array((50_000, 100_000), density=1e-6, format="csr", rng=0)
    dataset = read_dataset(save(matrix))
    assert isinstance(dataset.samples, sp.csr_array) and dataset.samples.has_canonical_format
    assert dataset.reading.sparse and (dataset.samples != matrix).nnz == 0


def test_sparse_matrix_supports_missing_mean_and_label_column(read_dataset, get_read_error):
    content = make_sparse_npz(sp.csr_array([[0, 4.0, 1], [2, 0, 0], [0, np.nan, 1]]))
    assert get_read_error(content, missing="error").startswith("missing_value: Row 2, column 1")
    dataset = read_dataset(content, missing="mean", label_column=2)
    assert dataset.samples.toarray().tolist() == [[0, 4], [2, 0], [0, 2]]
    assert dataset.labels.tolist() == [1, 0, 1]


def test_missing_mean_fills_column_means(read_dataset, get_warning_codes):
    dataset = read_dataset("a,b\n1,10\n,20\n4,n/a\n7,60\n", missing="mean")
    assert dataset.samples.tolist() == [[1, 10], [4, 20], [4, 30], [7, 60]]
    assert (get_warning_codes(dataset), dataset.reading.n_filled) == (["missing_filled"], 2)
