import numpy as np
from numpy.testing import assert_array_equal

from tests.core.readers.builders import format_with_savetxt


def test_initially_empty_column_is_classified_from_all_rows(read_dataset):
    head = "a,b,note\n" + "1.5,2,\n" * 1500
    assert read_dataset(head + "3,4,odd\n").reading.column_types["note"] == "categorical"
    assert read_dataset(head).reading.set_aside[0].reason == "empty"
    assert_array_equal(read_dataset(head + "3,4,5\n").samples[-2:], [[1.5, 2, np.nan], [3, 4, 5]])


def test_wide_table_has_bounded_reading(read_dataset):
    wide = np.random.default_rng(0).integers(2, 99, (4, 12_000))
    header = ",".join(f"gene{i}" for i in range(12_000))
    dataset = read_dataset(
        format_with_savetxt(wide, fmt="%d", delimiter=",", header=header, comments="")
    )
    assert_array_equal(dataset.samples, wide)
    assert dataset.reading.n_columns == 12_000
    assert len(dataset.reading.model_dump_json()) < 4000


def test_missing_label_is_minus_one(read_dataset):
    assert read_dataset("a,label\n.1,10\n.2,\n.3,9\n.4,NA\n.5,9.0\n").labels.tolist() == [
        1,
        -1,
        0,
        -1,
        0,
    ]
