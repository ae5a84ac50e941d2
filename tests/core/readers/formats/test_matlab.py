import io
import struct
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_array_equal

from tests.core.readers.builders import CLASSES, make_mat5, make_mat73


def make_cell_array(items):
    return np.fromiter(items, object)


@pytest.mark.parametrize("save", [make_mat5, make_mat73])
def test_matlab_samples_on_last_axis_are_transposed(read_dataset, values, images, save):
    assert_array_equal(read_dataset(save({"X": values.T, "Y": CLASSES})).samples, values)
    assert_array_equal(read_dataset(save({"I": np.moveaxis(images, 0, -1)})).samples, images)


def test_matlab_struct_fields_supply_samples_and_labels(read_dataset, values):
    kinds = np.array(["p", "q", "r"], object)[CLASSES]
    dataset = read_dataset(make_mat5({"set": {"X": values, "labels": kinds, "note": "birds"}}))
    assert_array_equal(dataset.samples, values)
    assert_array_equal(dataset.labels, CLASSES)


def test_matlab_unknown_element_type_raises_broken_file(get_read_error, values):
    file = io.BytesIO()
    scipy.io.savemat(file, {"X": values})
    doubles, unknown = (struct.pack("<II", code, values.nbytes) for code in (9, 14))
    assert get_read_error(file.getvalue().replace(doubles, unknown)).startswith("broken_file")


@pytest.mark.parametrize("save", [make_mat5, make_mat73])
def test_matlab_cell_of_views_requires_key(read_dataset, get_read_error, values, save):
    content = save({"X": make_cell_array([values, -values[:, :2]]), "Y": CLASSES})
    assert "'X{1}' (30×3), 'X{2}' (30×2)" in get_read_error(content)
    dataset = read_dataset(content, key="X{2}")
    assert_array_equal(dataset.samples, -values[:, :2])
    assert_array_equal(dataset.labels, CLASSES)


@pytest.mark.parametrize("save", [make_mat5, make_mat73])
def test_matlab_cell_of_samples_is_stacked(read_dataset, values, images, save):
    assert_array_equal(
        read_dataset(save({"X": make_cell_array(values), "Y": CLASSES})).samples, values
    )
    assert_array_equal(
        read_dataset(save({"I": make_cell_array(images[..., 0])})).samples, images[..., 0]
    )
    assert_array_equal(
        read_dataset(save({"C": values.astype(object), "Y": CLASSES})).samples, values
    )


@pytest.mark.parametrize("save", [make_mat5, make_mat73])
def test_matlab_cell_of_text_and_numbers_is_a_table(read_dataset, labeled_frame, values, save):
    dataset = read_dataset(
        save({"raw": np.vstack([labeled_frame.columns, labeled_frame.to_numpy()])})
    )
    assert_array_equal(dataset.samples, values)
    assert dataset.ids.tolist() == labeled_frame["id"].tolist()


@pytest.mark.parametrize("filename", ["table_v7.mat", "table_v7.3.mat.gz"])
def test_matlab_table_is_read_by_column(read_dataset, filename):
    """The files were written with mat-io, from string, double, int32, datetime and categorical."""
    dataset = read_dataset((Path(__file__).parent / "data" / filename).read_bytes())
    assert dataset.samples.tolist() == [[1.5, 7], [2.5, 1], [3.5, 9], [4.5, 4]]
    assert dataset.reading.columns == ["x", "n"]
    assert dataset.ids.tolist() == ["a", "Größe", "c 1", "d"]
    assert dataset.labels.tolist() == [0, 1, 0, -1]
