import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.core.readers.builders import make_hdf5


def test_chunked_dataset_in_group_is_read(read_dataset):
    array = np.random.default_rng(0).random((3000, 400), np.float32)
    dataset = read_dataset(make_hdf5({"run/7/frames": array}, chunks=(700, 9), compression="lzf"))
    assert_array_equal(dataset.samples, array)


@pytest.mark.parametrize("link", ["link", "storage", "virtual"])
def test_reference_to_other_file_raises_external_link(get_read_error, create_path, values, link):
    other_path = create_path()
    make_hdf5({"X": values})(other_path)

    def write(path):
        with h5py.File(path, "w") as file:
            if link == "link":
                file["X"] = h5py.ExternalLink(other_path, "X")
            elif link == "storage":
                file.create_dataset("X", (4, 4), "u1", external=[(other_path, 0, 16)])
            else:
                layout = h5py.VirtualLayout(values.shape, values.dtype)
                layout[:] = h5py.VirtualSource(other_path, "X", values.shape)
                file.create_virtual_dataset("X", layout)

    assert get_read_error(write).startswith("external_link")
