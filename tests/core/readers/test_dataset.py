import json

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from loomsc_core.errors import InputError
from loomsc_core.readers import IDS_FILE, Dataset, load_ids, read


def test_dense_dataset_round_trips(directory, create_path, labeled_frame, values):
    labeled_frame.loc[0, "id"] = "=1+1" + "x" * 200_000
    labeled_frame.to_csv(path := create_path(), index=False)
    dataset = read(path, folder=directory)
    files = dataset.save(directory)
    assert sorted(files) == sorted(directory.iterdir())
    assert dataset.ids.nbytes < 1000

    opened = Dataset.open(directory)
    assert isinstance(opened.samples, np.memmap)
    assert_array_equal(opened.samples, values)
    assert_array_equal(opened.labels, dataset.labels)
    assert (
        opened.ids.tolist()
        == load_ids(directory / IDS_FILE).tolist()
        == labeled_frame["id"].tolist()
    )
    assert (opened.reading, opened.layout) == (dataset.reading, dataset.layout)
    assert opened.warnings == dataset.warnings


def test_npy_input_is_saved_as_hard_link(directory, create_path, values):
    np.save(path := create_path(".npy"), values)
    read(path, folder=directory).save(directory)
    assert (directory / "samples.npy").samefile(path)


def test_sparse_dataset_round_trips(directory, create_path):
    matrix = sp.random_array((40, 90), density=0.1, format="csr", rng=0)
    sp.save_npz(path := create_path(".npz"), matrix)
    read(path, folder=directory).save(directory)
    assert_array_equal(Dataset.open(directory).samples.toarray(), matrix.toarray())


def test_first_stored_format_opens(directory, values):
    np.save(directory / "samples.npy", values)
    metadata = {"shape": [30, 3], "reading": {"format": "npy"}, "layout": {"sample_shape": [3]}}
    (directory / "dataset.json").write_text(json.dumps(metadata | {"warnings": []}))
    assert_array_equal(Dataset.open(directory).samples, values)


@pytest.mark.parametrize("form", ["csv", "sparse", "images"])
def test_restore_missing_returns_nan_in_filled_cells(read_dataset, directory, form):
    expected = np.array([[1, 0, np.nan, 2], [np.nan, np.nan, 4, 5], [3, 0, 6, 9]])
    if form == "csv":
        dataset = read_dataset("a,b,c,d\n1,0,,2\n,,4,5\n3,0,6,9\n", missing="mean")
    elif form == "sparse":
        matrix = sp.csr_array(expected)
        parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
        dataset = read_dataset(parts | {"format": "csr"}, missing="mean")
    else:
        dataset = read_dataset(expected, missing="mean", image_shape="2x2", image_order="column")
        expected = expected.reshape(3, 2, 2).transpose(0, 2, 1)
    dataset.save(directory)
    restored = Dataset.open(directory).restore_missing()
    assert_array_equal(restored.toarray() if form == "sparse" else restored, expected)


def test_restore_missing_without_filled_cells_returns_samples(read_dataset, values):
    dataset = read_dataset(values, missing="mean")
    assert dataset.restore_missing() is dataset.samples


def test_restore_missing_without_stored_indices_raises(read_dataset, directory):
    read_dataset("a,b\n1,2\n,4\n3,9\n", missing="mean").save(directory)
    (directory / "filled.npy").unlink()
    with pytest.raises(InputError, match="Upload the file again"):
        Dataset.open(directory).restore_missing()
