import pickle

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

from tests.core.readers.builders import CLASSES, make_hdf5, make_idx, make_mat5, make_mat73

CONTAINERS = [dict, make_hdf5, make_mat5, make_mat73, safetensors.numpy.save]


@pytest.mark.parametrize("save", CONTAINERS)
@pytest.mark.parametrize("names", [("X", "y"), ("fea", "gnd"), ("data", "target")])
def test_conventional_names_select_samples_and_labels(read_dataset, values, save, names):
    dataset = read_dataset(save(dict(zip(names, (values, CLASSES + 1), strict=True))))
    assert_array_equal(dataset.samples, values)
    assert_array_equal(dataset.labels, CLASSES)
    assert (dataset.reading.key, dataset.reading.label_column) == names


@pytest.mark.parametrize("save", CONTAINERS)
def test_multiple_matrices_require_key(read_dataset, get_read_error, values, save):
    arrays = {"X_train": values, "X_test": -values, "y_train": CLASSES, "y_test": 2 - CLASSES}
    message = get_read_error(save(arrays))
    assert message.startswith("ambiguous_array") and "'X_test' (30×3)" in message
    dataset = read_dataset(save(arrays), key="X_test")
    assert_array_equal(dataset.samples, -values)
    assert_array_equal(dataset.labels, 2 - CLASSES)
    assert "Did you mean 'X_test'?" in get_read_error(save(arrays), key="X_tst")


def test_sibling_arrays_supply_one_hot_labels_and_ids(
    read_dataset, get_read_error, values, get_warning_codes
):
    ids = [f"s{i}" for i in range(30)]
    arrays = {"X": values, "Y": np.eye(3)[CLASSES], "ids": ids, "batch": np.arange(30) // 15}
    dataset = read_dataset(arrays)
    assert_array_equal(dataset.labels, CLASSES)
    assert dataset.ids.tolist() == ids
    assert read_dataset(arrays, label_column="batch").reading.n_classes == 2
    assert read_dataset(arrays, label_column="none").labels is None
    assert get_read_error(arrays, label_column="kind").startswith("unknown_column")
    assert get_warning_codes(read_dataset({"X": values, "y": CLASSES[:7]})) == ["labels_unused"]
    assert get_warning_codes(read_dataset({"X": values, "y": CLASSES.astype(object)})) == [
        "labels_unused"
    ]


def test_sparse_index_out_of_range_raises_broken_file(get_read_error):
    parts = {"format": "csc", "shape": [2, 2], "data": [1.0], "indptr": [0, 1, 1]}
    assert get_read_error(parts | {"indices": [10**9]}).startswith("broken_file")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (np.array([[1, 2], [3, np.nan]]), "missing_value: Row 1, column 1"),
        (np.full((2, 5, 5), np.inf), "infinite_value: Sample 0, pixel (0, 0)"),
        (np.arange(5), "bad_shape"),
        (np.ones((2,) * 5), "bad_shape"),
        (np.ones((0, 3)), "no_samples"),
        (np.ones((2, 2), complex), "not_a_number"),
        (np.array([["a", "b"]]), "not_a_number"),
        (np.array([[1, None]]), "pickle_refused"),
        ({"X": np.array([[1, None]]), "y": [1]}, "pickle_refused"),
        (pickle.dumps([[1, 2]]), "pickle_refused"),
        (make_idx(np.ones((4, 5, 5), np.uint8))[:-1], "broken_file"),
        (make_mat5({"X": np.random.default_rng(0).random((9, 9))})[:-20], "broken_file"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "file",
)
def test_invalid_array_raises_specific_code(get_read_error, content, expected):
    assert get_read_error(content, missing="error").startswith(expected)


def test_feature_labels_do_not_transpose(read_dataset, values):
    assert_array_equal(read_dataset({"X": values, "feature_labels": list("abc")}).samples, values)
