import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from loomsc_core.readers.tables.cells import to_number
from loomsc_core.readers.tables.strings import normalize_strings, parse_numbers


@pytest.mark.parametrize("decimal", [".", ","])
def test_column_parser_agrees_with_cell_parser(decimal):
    rng = np.random.default_rng(0)
    parts = ["1", "0", "234", "234", *".,-+()$% '−", "e5", "E-2", "NA", "true", "inf"]
    cells = ["".join(rng.choice(parts, rng.integers(1, 6))) for _ in range(4000)]
    expected = [to_number(cell, decimal) for cell in cells]
    numbers, is_invalid = parse_numbers(normalize_strings(pa.array(cells)), decimal)
    assert_array_equal(is_invalid, [number is None for number in expected])
    assert_array_equal(numbers, np.array(expected, float))
