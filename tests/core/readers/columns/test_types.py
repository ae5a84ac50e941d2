import json
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from loomsc_core.readers import Dataset, Layout
from tests.core.readers.builders import make_xlsx, to_csv, to_rows

SENTENCES = [f"My parcel {index} has not arrived, so please refund it." for index in range(30)]
DAYS = pd.date_range("2023-12-20", periods=30)


def decode_column(samples, name):
    values = samples.values[:, [column.name for column in samples.columns].index(name)]
    entries = samples.dictionaries.get(name)
    return [None if v != v else v if entries is None else entries[int(v)] for v in values.tolist()]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("zip", [94110, 10001, 60614], "categorical"),
        ("Post Code", range(10_000, 13_000, 100), "categorical"),
        ("store_id", [7, 12, 31], "categorical"),
        ("site", ["007", "012", "131"], "categorical"),
        ("padded", ["000", "012", "131"], "numeric"),
        ("lines_of_code", [7, 12, 31], "numeric"),
        ("children", ["0", "1", "2", "3+", "1"], "categorical"),
        ("price", ["$1,200.50", "$3.00", "($4.10)"], "numeric"),
        ("flag", [0, 1], "numeric"),
        ("active", ["Yes", " no", "NA"], "boolean"),
        ("active", ["t", "f"], "boolean"),
        ("phone", ["yes", "no"], "boolean"),
        ("sex", ["f", "f", ""], "categorical"),
        ("answer", ["neither agree nor disagree", "I strongly agree with this"], "categorical"),
        ("customer_no", range(500, 800, 10), "identifier"),
        ("userid", [3, 4, 9], "identifier"),
        ("contact", ["a@example.org", "b@example.org"], "identifier"),
        ("token", [str(UUID(int=index + 2**100)) for index in range(30)], "identifier"),
        ("remark", SENTENCES, "text"),
        ("remark", [f"我的包裹{index}还没有送到请尽快退款" for index in range(30)], "text"),
        ("signup_date", [45292, 45300], "datetime"),
        ("days_since_date", [3, 400], "numeric"),
        ("version", ["1.2.10", "2.3.11"], "categorical"),
    ],
)
def test_type_is_inferred_from_name_and_values(read_dataset, frame, name, cells, expected):
    table = frame.assign(**{name: (list(cells) * 30)[:30]})
    assert read_dataset(to_csv(table)).reading.column_types[name] == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["10001"] * 1500 + ["02134"] * 9, "categorical"),
        (["1", "2"] * 750 + ["many"] * 500, "categorical"),
        ([""] * 1500 + ["yes", "no"], "boolean"),
        (["ND"] * 1500 + ["0.5"], "not_a_number"),
        ([f"{index}.5" for index in range(1500)] + ["<0.1"] * 2000, "not_a_number"),
    ],
    ids=["leading zero", "words", "booleans", "not detected", "below a limit"],
)
def test_type_does_not_depend_on_row_order(read_dataset, get_read_error, cells, expected):
    for ordered in (cells, cells[::-1]):
        content = "a,b\n" + "".join(f"0.5,{cell}\n" for cell in ordered)
        if expected == "not_a_number":
            assert get_read_error(content).startswith(expected)
        else:
            assert read_dataset(content).reading.column_types["b"] == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Gold", " gold ", "GOLD.", "None", "NA", ""], ["gold"] * 3 + ["none", None, None]),
        (["EU", "NA", "APAC", ""], ["eu", "na", "apac", None]),
        (["M", "F", "NA"], ["m", "f", None]),
        (["02134", "10001", "02134"], ["02134", "10001", "02134"]),
    ],
)
def test_categories_are_normalized(read_dataset, cells, expected):
    samples = read_dataset("a,b\n" + "".join(f"0.5,{cell}\n" for cell in cells)).samples
    assert decode_column(samples, "b") == expected
    assert samples.dictionaries["b"].tolist() == sorted(set(expected) - {None})


@pytest.mark.parametrize(
    "cells",
    [
        *map(DAYS.strftime, ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%Y%m%d"]),
        *map(DAYS.strftime, ["%B %d, %Y", "%Y-%m-%dT01:30:00+01:30", "%m/%d/%Y 12:00 AM"]),
        (DAYS - pd.Timestamp("1899-12-30")).days,
        DAYS.as_unit("s").asi8,
        DAYS.as_unit("ms").asi8,
    ],
    ids=lambda cells: str(cells[0]),
)
def test_date_spellings_give_equal_days(read_dataset, frame, cells):
    samples = read_dataset(to_csv(frame.assign(date=cells))).samples
    assert decode_column(samples, "date") == list(range(19_711, 19_741))


def test_ambiguous_date_requires_date_order(read_dataset, get_read_error):
    content = "a,day\n1.5,01/01/2024\n2.5,01/02/2024\n"
    assert get_read_error(content).startswith("ambiguous_date: Line 3, column 'day'")
    for order, expected in (("dmy", 31), ("mdy", 1)):
        dataset = read_dataset(content, date_order=order)
        assert np.diff(dataset.samples.values[:, 1]) == expected
        row = read_dataset("day,a\n01/02/2024,2.5\n", like=dataset.layout)
        assert_array_equal(row.samples.values, dataset.samples.values[1:])


@pytest.mark.parametrize("cell", ["2024-02-30", "soon"])
def test_invalid_date_raises_not_a_date(get_read_error, cell):
    content = f"a,day\n1,2024-01-30\n5,2024-01-31\n2,{cell}\n"
    assert get_read_error(content).startswith(f"not_a_date: Line 4, column 'day', holds '{cell}'")


@pytest.mark.parametrize(
    "option", ["b:categorical, ID:Numeric", '{"b": "categorical", "id": "numeric"}']
)
def test_column_types_option_overrides_inference(read_dataset, option):
    dataset = read_dataset("id,a,b\n1,0.5,ND\n2,1.5,3\n", column_types=option)
    assert dataset.reading.column_types == {"id": "numeric", "a": "numeric", "b": "categorical"}
    assert decode_column(dataset.samples, "b") == ["nd", "3"]


def test_column_types_option_applies_to_an_array(read_dataset):
    values = np.array([[0.5, 7], [1.5, 9], [2.5, 7]])
    dataset = read_dataset({"X": values, "y": [1, 0, 1]}, column_types="1:categorical")
    assert (decode_column(dataset.samples, "1"), dataset.labels.tolist()) == (
        ["7", "9", "7"],
        [1, 0, 1],
    )
    assert decode_column(read_dataset(values[1:2], like=dataset.layout).samples, "1") == ["9"]


def test_value_invalid_for_the_given_type_raises(get_read_error):
    content = "a,b\n1,yes\n2,maybe\n"
    assert get_read_error(content, column_types="b:boolean").startswith("not_a_boolean: Line 3")
    assert get_read_error(content, column_types="b:colour").startswith("invalid_option")


FORMS = {
    "csv": to_csv,
    "tsv with a title": lambda f: "Customers\n\n" + to_csv(f, sep="\t"),
    "semicolons": lambda f: to_csv(f, sep=";", decimal=","),
    "parquet": lambda f: f.astype({"plan": "category"}).to_parquet(),
    "xlsx": lambda f: make_xlsx(data=to_rows(f.astype(object).where(f.notna(), None))),
    "json": lambda f: f.to_json(orient="records", date_format="iso"),
    "json lines": lambda f: f.to_json(orient="records", date_format="iso", lines=True),
}


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize("form", FORMS)
def test_mixed_table_is_equal_in_every_format(read_dataset, customers, directory, form):
    read_dataset(FORMS[form](customers)).save(directory)
    dataset = Dataset.open(directory)
    types = ["identifier", "numeric", "categorical", "boolean", "categorical", "datetime", "text"]
    assert dataset.reading.column_types == dict(zip(customers, types, strict=True))
    assert dataset.ids.tolist() == customers["customer_no"].astype(str).tolist()
    assert_allclose(dataset.samples.values[:, 0], customers["income"])
    assert decode_column(dataset.samples, "plan")[:3] == ["free", "family plan", None]
    assert decode_column(dataset.samples, "active")[:2] == [1, 0]
    assert decode_column(dataset.samples, "zip")[:2] == ["02134", "94110"]
    assert decode_column(dataset.samples, "seen")[0] == 19_711.5
    assert decode_column(dataset.samples, "notes") == customers["notes"].tolist()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("row", [0, 2])
def test_like_reads_one_row_by_name_with_training_types(read_dataset, customers, form, row):
    training = read_dataset(to_csv(customers))
    samples = read_dataset(FORMS[form](customers.iloc[[row], ::-1]), like=training.layout).samples
    assert samples.columns == training.samples.columns
    for name in training.layout.columns:
        assert decode_column(samples, name) == [decode_column(training.samples, name)[row]]


def test_like_accepts_unseen_and_missing_values(read_dataset, read_layout):
    like = read_layout("region,active,a\n" + "EU,yes,1.5\nNA,no,2\n" * 2)
    records = [{"region": "NA", "active": "maybe", "a": None}, {"region": 7}]
    samples = read_dataset(json.dumps(records), like=like).samples
    assert decode_column(samples, "region") == ["na", "7"]
    assert np.isnan(samples.values[:, 1:]).all()


@pytest.mark.parametrize("header", [True, False])
def test_like_reads_a_row_of_categories_by_position(read_dataset, read_layout, header):
    like = read_layout("x,z\n" * header + "red,big\nblue,small\n" * 3)
    samples = read_dataset("blue,tiny\n", like=like).samples
    assert [decode_column(samples, name) for name in like.columns] == [["blue"], ["tiny"]]


def test_layout_without_types_reads_numbers_and_refuses_missing_values(
    read_dataset, get_read_error
):
    like = Layout(sample_shape=(2,), columns=["zip", "active"], file_width=3, positions=[0, 1])
    assert read_dataset("zip,active,city\n02134,true,Oslo\n", like=like).samples.tolist() == [
        [2134, 1]
    ]
    assert get_read_error("zip,active\n,true\n", like=like).startswith("missing_value")


def test_missing_option_applies_to_a_mixed_table(read_dataset, get_read_error):
    content = "a,b\n1,x\n,x\n3,\n"
    assert_array_equal(read_dataset(content).samples.values, [[1, 0], [np.nan, 0], [3, np.nan]])
    filled = read_dataset(content, missing="mean")
    assert_array_equal(filled.samples.values, [[1, 0], [2, 0], [3, np.nan]])
    assert np.isnan(filled.restore_missing().values).sum() == filled.reading.n_missing == 2
    assert get_read_error(content, missing="error").startswith("missing_value: Line 3, column 'a'")


@pytest.mark.parametrize("save", [json.dumps, lambda records: "\n".join(map(json.dumps, records))])
def test_field_of_late_records_is_a_column(read_dataset, save):
    dataset = read_dataset(save([{"a": 0.5}] * 1200 + [{"a": 1.5, "plan": "free"}]))
    assert decode_column(dataset.samples, "plan")[-2:] == [None, "free"]


def test_category_named_like_a_statistic_is_not_a_summary_row(read_dataset):
    assert len(read_dataset("a,grade\n" + "1,poor\n3,good\n2,average\n" * 4).samples) == 12
