import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from loomsc_core.readers import IDS_FILE, Dataset, load_ids
from tests.core.readers.builders import make_xlsx, to_csv, to_rows


def get_warning(dataset, code):
    (message,) = [warning.message for warning in dataset.warnings if warning.code == code]
    return message


def test_decimal_commas_with_comma_separator_raise_ambiguous_number(read_dataset, get_read_error):
    content = "a,b\n1,5,2,25\n3,5,-4,0\n"
    assert get_read_error(content).startswith("ambiguous_number")
    assert read_dataset(content, header=False).samples.shape == (2, 4)


@pytest.mark.parametrize("convert", [np.ndarray.tolist, np.asarray])
@pytest.mark.parametrize("extra_columns", [{}, {"tokens": 7}])
def test_vector_cells_expand_to_features(read_dataset, convert, extra_columns):
    vectors = np.random.default_rng(0).normal(size=(5, 40)).round(3)
    frame = pd.DataFrame(
        {"id": list("abcde"), "embedding": list(map(convert, vectors)), **extra_columns}
    )
    assert_array_equal(read_dataset(to_csv(frame)).samples, vectors)


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize("form", ["csv", "tsv", "xlsx", "json"])
def test_empty_rows_make_ids_the_source_row_numbers(read_dataset, frame, values, create_path, form):
    table = to_rows(frame)
    for index in (1, 12, 13, 34):
        table.insert(index, [""] * 3)
    content = {
        "csv": "Title\n,,\n" + "\n".join(",".join(map(str, row)) for row in table),
        "tsv": "\n\n\n".join("\t".join(map(str, row)) for row in table),
        "xlsx": make_xlsx(data=[[], *([cell or None for cell in row] for row in table)]),
        "json": "\n".join(map(json.dumps, table)),
    }[form]
    dataset = read_dataset(content)
    expected_ids = [*range(1, 11), *range(13, 33)]
    assert_array_equal(dataset.samples, values)
    assert dataset.ids.tolist() == expected_ids
    expected_rows = {
        "csv": "line 4, line 15, line 16.",
        "tsv": "line 4, line 37, line 40.",
        "xlsx": "row 3, row 14, row 15.",
        "json": "line 2, line 13, line 14.",
    }
    assert expected_rows[form] in get_warning(dataset, "empty_rows")
    (directory := create_path()).mkdir()
    dataset.save(directory)
    assert json.loads((directory / IDS_FILE).read_text()) == expected_ids
    assert Dataset.open(directory).ids.tolist() == load_ids(directory / IDS_FILE).tolist()


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize("line", ["", '""'])
def test_empty_line_in_one_column_counts_as_a_row(read_dataset, line):
    assert read_dataset(f"a\n1.5\n{line}\n2.5\n").ids.tolist() == [0, 2]


@pytest.mark.usefixtures("block_size")
def test_empty_row_keeps_the_id_column(read_dataset):
    dataset = read_dataset("id,a\nx,1.5\n,\ny,2.5\n")
    assert dataset.ids.tolist() == ["x", "y"]
    assert "line 3" in get_warning(dataset, "empty_rows")


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize("content", ["a,b\n1.5,2\n\n3,4\n,\n", '{"a": 1.5}\n\n{"a": 3}\n'])
def test_empty_lines_and_trailing_rows_add_no_ids(read_dataset, content):
    dataset = read_dataset(content)
    assert (len(dataset.samples), dataset.ids, dataset.warnings) == (2, None, [])


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize("missing", ["error", "mean"])
@pytest.mark.parametrize(
    "footer",
    [
        "Source: field survey,,,,",
        "Measured by the northern team in May,,,,",
        "(30 rows)",
        "Rows,30,,,",
        "Exported:,2024-01-31,,,\n,,,,\n* estimated,,,,",
        "# end of file",
    ],
)
def test_footer_is_skipped_and_named(read_dataset, labeled_frame, values, footer, missing):
    dataset = read_dataset(f"{labeled_frame.to_csv(index=False)}{footer}\n", missing=missing)
    assert_array_equal(dataset.samples, values)
    assert "line 32" in get_warning(dataset, "footer_rows")


@pytest.mark.usefixtures("block_size")
def test_xlsx_footer_is_skipped_and_named(read_dataset, frame, values):
    dataset = read_dataset(make_xlsx(data=[*to_rows(frame), [], ["Preliminary"]]), missing="mean")
    assert_array_equal(dataset.samples, values)
    assert dataset.ids is None
    assert "row 33 ('Preliminary')" in get_warning(dataset, "footer_rows")


@pytest.mark.usefixtures("block_size")
def test_note_between_samples_raises(get_read_error, labeled_frame):
    lines = labeled_frame.to_csv(index=False).splitlines()
    for index in range(2, 8):
        content = "\n".join([*lines[:index], "Source: survey", *lines[index:]])
        assert get_read_error(content).startswith(f"ragged_row: Line {index + 1}")


@pytest.mark.usefixtures("block_size")
def test_last_sample_without_values_is_not_a_footer(read_dataset, labeled_frame):
    dataset = read_dataset(labeled_frame.to_csv(index=False) + "Größe 030,,,,\n", missing="mean")
    assert dataset.ids[-1] == "Größe 030"
