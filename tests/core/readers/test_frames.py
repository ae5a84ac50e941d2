import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from loomsc_core.errors import InputError
from loomsc_core.readers.frames import convert_frame, is_frame
from loomsc_core.samples import ColumnSchema
from tests.core.readers.builders import to_csv

CONTAINERS = {
    "pandas": lambda f: f,
    "pandas with nullable dtypes": pd.DataFrame.convert_dtypes,
    "pandas with categories": lambda f: f.astype({"plan": "category"}),
    "pandas with objects": lambda f: f.astype(object),
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "records": lambda f: f.to_dict("records"),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_frame_converts_like_its_csv_file(read_dataset, customers, container):
    expected = read_dataset(to_csv(customers))
    data = CONTAINERS[container](customers)
    samples, feature_names = convert_frame(data)
    assert is_frame(data)
    assert (samples.columns, feature_names) == (expected.samples.columns, expected.layout.columns)
    assert_array_equal(samples.values, expected.samples.values)
    for name, dictionary in expected.samples.dictionaries.items():
        assert_array_equal(samples.dictionaries[name], dictionary)


@pytest.mark.parametrize("container", CONTAINERS)
def test_like_takes_one_row_by_name(customers, container):
    training, _ = convert_frame(customers)
    row = CONTAINERS[container](customers.iloc[2:3, ::-1].rename(columns={"zip": "ZIP"}))
    samples, _ = convert_frame(row, training.columns)
    assert samples.columns == training.columns
    assert_array_equal(samples.values, [[np.nan, np.nan, 1, 0, 19_713.5, 0]])


def test_numeric_frame_is_an_array_without_ids_and_with_labels(frame, values):
    samples, feature_names = convert_frame(frame)
    assert_array_equal(samples, values)
    assert convert_frame(pd.DataFrame(values))[1] is None
    table = frame.assign(obs=range(30), user_id=np.arange(30) ** 2, label=[0, 1] * 15)
    assert convert_frame(table)[1] == [*feature_names, "label"]


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series])
def test_strings_are_one_text_column(container):
    texts = container(["b", "A text", "b"])
    samples, feature_names = convert_frame(texts)
    assert is_frame(texts)
    assert (samples.values.tolist(), feature_names) == ([[1], [0], [1]], None)
    assert samples.dictionaries["text"].tolist() == ["A text", "b"]
    like = (ColumnSchema(name="review", type="text"),)
    assert convert_frame(texts, like)[0].columns == like


def test_vector_column_supplies_the_features(values):
    table = pd.DataFrame({"year": 2024, "vector": list(values)})
    samples, feature_names = convert_frame(table)
    like = [ColumnSchema(name=name, type="numeric") for name in feature_names]
    assert_array_equal(samples, values)
    assert_array_equal(convert_frame(table[:1], like)[0], values[:1])


@pytest.mark.parametrize("data", [[[1, 2]], [np.ones(3)] * 2, np.ones((2, 2)), [], [1.5], "text"])
def test_arrays_are_not_frames(data):
    assert not is_frame(data)


@pytest.mark.parametrize(
    ("data", "like", "expected"),
    [
        (pd.DataFrame({"a": [1]}), [ColumnSchema(name="b", type="numeric")], "missing_column"),
        (pd.DataFrame({"a": [1.5, "ND", 2]}), None, "not_a_number"),
        (pd.DataFrame({"a": [1.5, np.inf]}), None, "infinite_value"),
        (pd.DataFrame({"id": [1, 2]}), None, "no_features"),
        (pd.DataFrame({"a": []}), None, "no_samples"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), None, "duplicate_column"),
    ],
)
def test_invalid_frame_raises_specific_code(data, like, expected):
    with pytest.raises(InputError) as caught:
        convert_frame(data, like)
    assert caught.value.code == expected


@pytest.mark.parametrize(("date", "expected"), [("25/03/2024", 19_754), ("03/25/2024", 19_724)])
def test_ambiguous_date_takes_order_of_training_column(read_dataset, date, expected):
    from_frame = convert_frame(pd.DataFrame({"signup": [date, "04/05/2024"]}))[0]
    from_file = read_dataset(f"signup,amount\n{date},1.5\n04/05/2024,2.5\n").samples
    for training in (from_frame, from_file):
        like = [ColumnSchema(**training.columns[0].model_dump())]
        assert convert_frame([{"signup": "01/02/2024"}], like)[0].values.tolist() == [[expected]]
