import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.core.readers.builders import SHUFFLED_CLASSES, to_csv


@pytest.mark.parametrize("name", ["label", "Class", "y_true", "target", "class_id", "trueLabel"])
def test_label_column_is_detected_by_name(read_dataset, frame, values, get_warning_codes, name):
    dataset = read_dataset(to_csv(frame.assign(**{name: SHUFFLED_CLASSES * 5})))
    assert_array_equal(dataset.samples, values)
    assert_array_equal(dataset.labels, SHUFFLED_CLASSES)
    assert get_warning_codes(dataset) == ["columns_set_aside"]


@pytest.mark.parametrize("name", ["id", "PassengerId", "sample_id", "index"])
def test_id_column_is_detected_by_name_and_kept_verbatim(read_dataset, frame, values, name):
    ids = [f"00{9007199254740993 - 7 * i}" for i in range(30)]
    dataset = read_dataset(to_csv(frame.assign(**{name: ids})))
    assert_array_equal(dataset.samples, values)
    assert dataset.ids.tolist() == ids


@pytest.mark.parametrize("name", ["y", "target", "NO", "index", "acid", "time"])
def test_float_column_with_label_or_id_name_stays_feature(read_dataset, frame, values, name):
    assert_array_equal(read_dataset(to_csv(frame.rename(columns={"b": name}))).samples, values)


def test_y_beside_x_stays_feature(read_dataset):
    assert read_dataset("x,y\n1,2\n5,2\n3,1\n9,1\n").samples.shape == (4, 2)


def test_interior_class_column_in_wide_table_stays_feature(read_dataset):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(1, (30, 90))).add_prefix("word")
    words = {"word40": "class", "word41": "id", "word42": "code", "word89": "zip"}
    assert_array_equal(read_dataset(to_csv(counts.rename(columns=words))).samples, counts)


@pytest.mark.parametrize(
    "name", ["y", "gender", "category", "group", "age_group", "travel_class", "sales_target"]
)
@pytest.mark.parametrize("levels", [[4, 7, 9], ["p", "q", "r"]])
def test_column_not_named_as_truth_is_a_feature(read_dataset, frame, name, levels):
    dataset = read_dataset(to_csv(frame.assign(**{name: np.array(levels)[SHUFFLED_CLASSES]})))
    assert (dataset.layout.columns, dataset.labels) == (["a", "b", "c", name], None)


def test_classes_ignore_letter_case_and_spaces(read_dataset, frame):
    labels = ["Red fox", " red  FOX ", "+", "-", "None", ""] * 5
    assert read_dataset(to_csv(frame.assign(label=labels))).labels[:6].tolist() == [
        3,
        3,
        0,
        1,
        2,
        -1,
    ]


def test_empty_column_is_excluded(read_dataset, frame, values):
    dataset = read_dataset(to_csv(frame.assign(gap="")))
    assert_array_equal(dataset.samples, values)
    assert [column.reason for column in dataset.reading.set_aside] == ["empty"]


def test_option_none_disables_id_and_label_detection(read_dataset, frame):
    frame = frame.assign(label=SHUFFLED_CLASSES, id=range(30))
    dataset = read_dataset(to_csv(frame), label_column="none", id_column="None")
    assert_array_equal(dataset.samples, frame)
    assert dataset.ids is None and dataset.labels is None


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"columns": "c, A"}, ["c", "a"]),
        ({"columns": "1-2"}, ["a", "b"]),
        ({"ignore_columns": "b"}, ["a", "c"]),
        ({"label_column": "-2"}, ["a", "b"]),
        ({"id_column": "a"}, ["b", "c"]),
    ],
)
def test_column_options_select_features(read_dataset, labeled_frame, options, expected):
    dataset = read_dataset(to_csv(labeled_frame), **options)
    assert dataset.reading.columns == expected
    assert_array_equal(dataset.samples, labeled_frame[expected])


def test_invalid_column_options_raise_specific_errors(get_read_error, labeled_frame):
    assert "Did you mean 'label'?" in get_read_error(to_csv(labeled_frame), label_column="lable")
    assert "column_types: there is no" in get_read_error(
        to_csv(labeled_frame), column_types="z:text"
    )
    assert get_read_error(to_csv(labeled_frame), ignore_columns="a,b,c").startswith("no_features")
