import gzip
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.core.readers.builders import make_xlsx, to_rows

TABLE_FORMS = {
    "xlsx": lambda f: make_xlsx(data=to_rows(f)),
    "xlsx with titles and notes": lambda f: make_xlsx(
        notes=[["Version", 2]], data=[[], ["Birds"], [], *([None, *row] for row in to_rows(f))]
    ),
    "xlsx with numbers as text": lambda f: make_xlsx(data=to_rows(f.astype(str))),
    "parquet": lambda f: f.to_parquet(),
    "parquet with an index": lambda f: f.set_axis(np.arange(30) ** 2).to_parquet(),
    "parquet with categories": lambda f: f.astype({"label": "category", "a": str}).to_parquet(),
    "json lines": lambda f: f.to_json(orient="records", lines=True),
    "json lines, gzipped": lambda f: gzip.compress(
        f.to_json(orient="records", lines=True).encode()
    ),
    "json in utf-16": lambda f: f.to_json(orient="records", indent=2).encode("utf-16"),
    "json lists": lambda f: json.dumps(f.to_dict("list")),
    "json rows": lambda f: json.dumps(to_rows(f)),
    **{
        f"json {orient}": lambda f, orient=orient: f.to_json(orient=orient)
        for orient in ("records", "columns", "index", "split", "table")
    },
}


@pytest.mark.parametrize("form", TABLE_FORMS)
def test_table_formats_give_equal_datasets(read_dataset, labeled_frame, values, form):
    dataset = read_dataset(TABLE_FORMS[form](labeled_frame))
    assert_array_equal(dataset.samples, values)
    assert dataset.ids.tolist() == labeled_frame["id"].tolist()
    assert dataset.labels.tolist() == [1, 2, 0] * 10


@pytest.mark.parametrize(
    "save", [pd.DataFrame.to_parquet, lambda f: f.to_json(orient="records", lines=True)]
)
def test_vector_column_supplies_features(read_dataset, get_read_error, values, save):
    frame = pd.DataFrame({"id": range(30), "year": 2024, "vector": list(values)})
    dataset = read_dataset(save(frame))
    assert_array_equal(dataset.samples, values)
    assert dataset.reading.columns == ["vector"]
    assert [column.reason for column in dataset.reading.set_aside] == ["id", "metadata"]
    assert read_dataset(save(frame), columns="vector,year").samples.shape == (30, 4)

    two_vectors = frame.assign(other=list(-values))
    assert "'vector' (3 values), 'other' (3 values)" in get_read_error(save(two_vectors))
    assert_array_equal(read_dataset(save(two_vectors), columns="other").samples, -values)

    ragged = frame.assign(vector=[*values[:28], values[28, :2], values[29]])
    assert "29, column 'vector', holds 2 values" in get_read_error(save(ragged))
    incomplete = frame.assign(vector=[*values[:28], None, values[29]])
    assert "29, column 'vector[0]', is missing" in get_read_error(save(incomplete), missing="error")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (make_xlsx(s=[[], ["a", "b"], [1, 2], [3, None]]), "missing_value: Row 4, column 'b'"),
        (make_xlsx(s=[["a", "b"], [1, 2], ["#N/A", "#N/A"]]), "missing_value: Row 3, column 'a'"),
        (make_xlsx(s=[["a", "b"], [1, 2], [3, "x"]]), "not_a_number: Row 3, column 'b'"),
        (pd.DataFrame({"a": [1, None]}).to_parquet(), "missing_value: Row 2, column 'a'"),
        (pd.DataFrame({"a": [1.5, 2]}).to_parquet()[:-9], "broken_file"),
        ("[[1, 2], [3], [4, 5]]", "ragged_row: Record 2"),
        ("[[1, 2], [null, null]]", "missing_value: Record 2"),
        ("[[1, 2], [3, NaN]]", "missing_value: Row 1, column 1, counting from 0"),
        ('[{"a": 1, "b": 2}, {"a": 3}]', "missing_value: Record 2, column 'b'"),
        ('{"a": 1}\n{"a": 2}\n{"a": 3', "invalid_json: Line 3"),
        ("[[1, 2],\n [3, 4],\n]", "invalid_json: Line"),
        ('// exported today\n[\n {\n  "a": 1\n }\n]', "invalid_json: Line 1, character 1"),
        ('# one\n# two\n{"a": 1}\n{"a": 2}', "invalid_json: Line 1, character 1"),
        ("```json\n[[1, 2], [3, 4]]\n```", "invalid_json: Line 1, character 1"),
        ("[]", "no_samples"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "file",
)
def test_invalid_table_error_names_location(get_read_error, content, expected):
    assert get_read_error(content, missing="error").startswith(expected)
