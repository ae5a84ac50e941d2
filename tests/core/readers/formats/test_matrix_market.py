import gzip

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from loomsc_core.readers import read
from tests.core.readers.builders import make_matrix_market, make_zip

COUNTS = np.random.default_rng(0).poisson(0.5, (30, 8))
HEADER = "%%MatrixMarket matrix coordinate integer general\n"


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: make_zip({"a.mtx": data})])
@pytest.mark.parametrize(("scale", "dtype"), [(1, "f4"), (1.0, "f4"), (0.1, "f8")])
def test_coordinate_format_stays_sparse_and_exact(read_dataset, pack, scale, dtype):
    samples = read_dataset(pack(make_matrix_market(sp.coo_array(COUNTS * scale)))).samples
    assert (samples.format, samples.dtype) == ("csr", dtype)
    assert_array_equal(samples.toarray(), COUNTS * scale)


def test_array_and_symmetric_formats_are_expanded(read_dataset, values):
    assert_array_equal(read_dataset(make_matrix_market(values)).samples, values)
    content = make_matrix_market(sp.coo_array(COUNTS.T @ COUNTS), symmetry="symmetric")
    assert_array_equal(read_dataset(content).samples.toarray(), COUNTS.T @ COUNTS)


@pytest.mark.parametrize("ending", ["", " ", "\r", "\r\n", "\n\n"])
def test_integer_with_exponent_is_read_with_any_line_ending(read_dataset, ending):
    samples = read_dataset(f"{HEADER}% a, b\n2 2 2\n1 1 1e+05\n2 2 3{ending}").samples
    assert samples.toarray().tolist() == [[100_000, 0], [0, 3]]


def test_uncompressed_file_with_gz_suffix_is_read(create_path, directory):
    (path := create_path(".mtx.gz")).write_bytes(make_matrix_market(sp.coo_array(COUNTS)))
    assert_array_equal(read(path, folder=directory).samples.toarray(), COUNTS)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("2 2 2\n1 1 1\n", "broken_file"),
        ("2 2 1\n1 1 1,5\n", "comma"),
        ("2 2 1\n1 1 1\0\n", "NUL"),
        ("2 2 1\n3 1 1\n", "Line 3"),
        ("2 2 1000000000\n1 1 1\n", "MAX_LOADED_BYTES"),
        ("2000000000 2 1\n1 1 1\n", "MAX_SAMPLES"),
    ],
)
def test_invalid_or_oversized_body_raises(get_read_error, body, expected):
    assert expected in get_read_error(HEADER + body)


def test_transpose_or_cell_ranger_comment_makes_columns_samples(read_dataset):
    plain = make_matrix_market(sp.coo_array(COUNTS.T))
    commented = make_matrix_market(sp.coo_array(COUNTS.T), comment='metadata_json: {"a": 2}')
    assert_array_equal(read_dataset(plain, transpose=True).samples.toarray(), COUNTS)
    assert_array_equal(read_dataset(commented).samples.toarray(), COUNTS)
    assert_array_equal(read_dataset(commented, transpose=False).samples.toarray(), COUNTS.T)
