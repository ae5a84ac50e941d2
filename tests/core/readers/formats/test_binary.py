import gzip
import struct

from numpy.testing import assert_array_equal

from tests.core.readers.builders import make_idx


def test_safetensors_bfloat16_converts_exactly(read_dataset):
    header = b'{"x": {"dtype": "BF16", "shape": [2, 2], "data_offsets": [0, 8]}}'
    content = struct.pack("<Q", len(header)) + header + struct.pack("<4H", 16256, 49152, 0, 16128)
    assert read_dataset(content).samples.tolist() == [[1, -2], [0, 0.5]]


def test_gzipped_idx_is_read_as_images(read_dataset, images):
    assert_array_equal(
        read_dataset(gzip.compress(make_idx(images[..., 0]))).samples, images[..., 0]
    )
