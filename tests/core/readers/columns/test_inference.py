import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.core.readers.builders import SHUFFLED_CLASSES, to_csv


def test_unnamed_sum_row_raises_total_row(get_read_error, frame):
    totals = ",".join(f"{total:.2f}" for total in frame.sum())
    assert get_read_error(to_csv(frame) + totals).startswith("total_row: Line 32")


@pytest.mark.parametrize(
    "numbers", [range(30), range(1001, 1031), np.random.default_rng(0).permutation(30)]
)
def test_row_number_column_becomes_ids(read_dataset, frame, values, numbers):
    frame.insert(0, "obs", numbers)
    dataset = read_dataset(to_csv(frame))
    assert_array_equal(dataset.samples, values)
    assert dataset.ids.tolist() == list(map(str, numbers))


@pytest.mark.parametrize("part", [np.s_[:5], np.s_[:, :2]])
def test_range_in_small_table_warns_possible_id_column(
    read_dataset, values, get_warning_codes, part
):
    values[:, 0] = range(30)
    dataset = read_dataset(values[part])
    assert_array_equal(dataset.samples, values[part])
    assert get_warning_codes(dataset) == ["possible_id_column"]


def test_uncertain_column_stays_feature_with_warning(read_dataset, frame, get_warning_codes):
    dataset = read_dataset(to_csv(frame.assign(rooms=SHUFFLED_CLASSES + 1)))
    assert (dataset.samples.shape, dataset.labels) == ((30, 4), None)
    assert get_warning_codes(dataset) == ["possible_label_column"]
    frame.insert(0, "serial", np.arange(30) ** 2 + 500)
    assert get_warning_codes(read_dataset(to_csv(frame))) == ["possible_id_column"]


@pytest.mark.parametrize(
    "classes", [np.array(["p", "q", "r"])[SHUFFLED_CLASSES], np.arange(30) // 10]
)
def test_headerless_class_column_stays_feature_with_warning(
    read_dataset, frame, get_warning_codes, classes
):
    dataset = read_dataset(to_csv(frame.assign(kind=classes), header=False))
    assert (dataset.samples.shape, dataset.labels) == ((30, 4), None)
    assert get_warning_codes(dataset) == ["possible_label_column"]


def test_headerless_class_column_beside_pixels_becomes_labels(read_dataset):
    pixels = np.random.default_rng(0).integers(0, 256, (30, 64))
    content = to_csv(pd.DataFrame(np.column_stack([SHUFFLED_CLASSES, pixels])), header=False)
    assert_array_equal(read_dataset(content).labels, SHUFFLED_CLASSES)


@pytest.mark.parametrize("shape", [(40, 5), (200, 65)])
@pytest.mark.parametrize("levels", [2, 5, 256])
def test_small_integer_matrix_keeps_all_columns(read_dataset, shape, levels):
    counts = np.random.default_rng(0).integers(0, levels, shape)
    dataset = read_dataset(counts)
    assert_array_equal(dataset.samples, counts)
    assert not dataset.warnings


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize("options", [{}, {"columns": "a,b"}])
@pytest.mark.parametrize("names", [["sum"], ["mean"], ["median"], ["mean", "std"], ["count"]])
def test_summary_row_raises_total_row(get_read_error, labeled_frame, names, options):
    summary = labeled_frame[["a", "b", "c"]].agg(names).round(2).assign(label="")
    content = labeled_frame.to_csv(index=False) + summary.to_csv(header=False)
    assert get_read_error(content, **options).startswith("total_row: Line 32")


@pytest.mark.usefixtures("block_size")
def test_sample_named_like_a_statistic_stays_a_sample(read_dataset, labeled_frame, values):
    labeled_frame.loc[27:, "id"] = ["mean", "total", "max"]
    assert np.array_equal(read_dataset(labeled_frame.to_csv(index=False)).samples, values)
