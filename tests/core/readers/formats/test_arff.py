import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.core.readers.builders import decode_column, make_zip

MIXED = r"""% Birds, by weight
@RELATION 'sea birds'

@ATTRIBUTE 'wing length' REAL % in cm
@attribute	size	{1, 2,
   3}
@attribute habitat{'open sea',"cliff, high"}
@attribute notes string
@attribute seen date "dd/MM/yyyy HH:mm"
@attribute Class {gull,tern}
@DATA
1.5,1,'open sea','it\'s 50% grey, {mostly} on top',"02/01/1970 12:00",tern
% A comment among the rows
? , 3 , "cliff, high" , "dives for fish\nat dawn" , ? , gull, {0.5}
{0 -2e3, 3 'nests in the dunes, in pairs', 4 '01/02/1970 00:00'}
4	2	?	'flies very low over the water'	'01/01/1970 00:00'	?
"""
NUMERIC = "@relation r\n@attribute a numeric\n@attribute b integer\n@attribute class {0,1}\n@data\n"
SPARSE = (
    "@relation words\n@attribute doc_id string\n@attribute id numeric\n@attribute label {0,1}\n"
    "@attribute zip numeric\n@attribute @@class@@ {ham,spam}\n@data\n"
    "{0 a,1 2,3 0.5}\n{0 'b, c', 2 1, 4 spam}\n{0 d}\ne,1,0,0,spam\n"
)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: make_zip({"a.arff": data})])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_declared_types_quotes_and_missing_values_are_read(read_dataset, pack, ending):
    dataset = read_dataset(pack(("% note\n" * 300 + MIXED).replace("\n", ending).encode()))
    table = dataset.samples
    assert {column.name: column.type for column in table.columns} == {
        "wing length": "numeric",
        "size": "categorical",
        "habitat": "categorical",
        "notes": "text",
        "seen": "datetime",
    }
    assert_array_equal(table.values[:, [0, 4]].T, [[1.5, np.nan, -2000, 4], [1.5, np.nan, 31, 0]])
    assert decode_column(table, 1) == ["1", "3", "1", "2"]
    assert decode_column(table, 2) == ["open sea", "cliff, high", "open sea", None]
    assert decode_column(table, 3)[:2] == [
        "it's 50% grey, {mostly} on top",
        "dives for fish\nat dawn",
    ]
    assert dataset.labels.tolist() == [1, 0, 0, -1]


def test_numeric_attributes_give_array_and_class_gives_labels(read_dataset):
    dataset = read_dataset(NUMERIC + "0.5,7,1\n1.234,9,0\n")
    assert dataset.samples.tolist() == [[0.5, 7], [1.234, 9]]
    assert (dataset.labels.tolist(), dataset.layout.columns) == ([1, 0], ["a", "b"])


def test_sparse_rows_stay_sparse_and_omitted_class_is_first_category(read_dataset):
    dataset = read_dataset(SPARSE)
    assert dataset.samples.toarray().tolist() == [[2, 0, 0.5], [0, 1, 0], [0, 0, 0], [1, 0, 0]]
    assert dataset.layout.columns == ["id", "label", "zip"]
    assert dataset.ids.tolist() == ["a", "b, c", "d", "e"]
    assert dataset.labels.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (NUMERIC, "no_samples"),
        (NUMERIC + "1,2,0\n1,2", "ragged_row: Line 7"),
        (NUMERIC + "1,x,0", "not_a_number: Line 6, column 'b'"),
        (NUMERIC + "{3 1}", "Line 6 of the ARFF file is invalid: index 3"),
        (NUMERIC + "{0 1, 1", "Line 6 of the ARFF file is invalid"),
        (NUMERIC.replace("integer", "relational"), "unsupported_format"),
        (NUMERIC.replace("integer", "date") + "1,May,0", "'May' is not in the date format of 'b'"),
    ],
)
def test_invalid_file_names_line_and_cause(get_read_error, content, expected):
    assert expected in get_read_error(content)
