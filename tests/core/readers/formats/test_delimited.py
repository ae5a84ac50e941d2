import bz2
import csv
import gzip
import lzma

import pytest
from numpy.testing import assert_array_equal

from loomsc_core.readers.formats import delimited
from tests.core.readers.builders import format_with_savetxt, insert_line, to_csv


def to_grouped_csv(frame, marks):
    formatted = frame["c"].map(lambda x: f"{x:,.2f}".translate(str.maketrans(",.", marks)))
    return to_csv(frame.assign(c=formatted), sep=";", decimal=marks[1])


CSV_FORMS = {
    "plain": to_csv,
    "tabs": lambda f: to_csv(f, sep="\t"),
    "bars": lambda f: to_csv(f, sep="|"),
    "spaces": lambda f: to_csv(f, sep=" "),
    "semicolons": lambda f: to_csv(f, sep=";"),
    "decimal commas": lambda f: to_csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: to_csv(f, decimal=","),
    "thousands commas": lambda f: to_grouped_csv(f, ",."),
    "thousands points": lambda f: to_grouped_csv(f, ".,"),
    "thousands spaces": lambda f: to_grouped_csv(f, "\u00a0,"),
    "currency": lambda f: to_csv(f.assign(c=f["c"].map("${:,.2f}".format))),
    "typographic minus": lambda f: to_csv(f).replace("-", "−"),
    "all quoted": lambda f: to_csv(f, quoting=csv.QUOTE_ALL),
    "space after commas": lambda f: to_csv(f).replace(",", ", "),
    "space before quotes": lambda f: to_csv(f, quoting=csv.QUOTE_NONNUMERIC).replace(",", ", "),
    "trailing separator": lambda f: to_csv(f).replace("\n", ",\n"),
    "bom": lambda f: to_csv(f).encode("utf-8-sig"),
    "utf-16": lambda f: to_csv(f, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "cp1252": lambda f: to_csv(f).encode("cp1252"),
    "crlf": lambda f: to_csv(f, lineterminator="\r\n"),
    "cr": lambda f: to_csv(f, lineterminator="\r"),
    "blank line after each": lambda f: to_csv(f, lineterminator="\r\r\n"),
    "no last newline": lambda f: to_csv(f).rstrip(),
    "titles": lambda f: f"Birds, as measured in 2024\nExported,2024-01-31\nRows,30\n\n{to_csv(f)}",
    "padded titles": lambda f: f"Birds,,,,\n,,,,\n{to_csv(f)},,,,\n,,,,\n",
    "excel's sep line": lambda f: "sep=;\n" + to_csv(f, sep=";"),
    "group names": lambda f: insert_line(f, 0, ",Size,Size,Mass,"),
    "units": lambda f: insert_line(f, 1, ",mm,mm,g,"),
    "dashes for units": lambda f: insert_line(f, 1, "-,-,-,-,-"),
    "line of spaces": lambda f: insert_line(f, 9, "   "),
    "line breaks in a cell": lambda f: to_csv(f.assign(uuid='two\n"lines", here')),
    "pandas index": lambda f: f.to_csv(),
    "gzip": lambda f: gzip.compress(to_csv(f).encode()),
    "bzip2": lambda f: bz2.compress(to_csv(f).encode()),
    "xz": lambda f: lzma.compress(to_csv(f).encode()),
}


@pytest.mark.parametrize("form", CSV_FORMS)
def test_csv_variant_reads_like_plain_csv(read_dataset, labeled_frame, values, form, block_size):
    dataset = read_dataset(CSV_FORMS[form](labeled_frame), filename="BIRDS.CSV")
    assert_array_equal(dataset.samples, values)
    assert dataset.ids.tolist() == labeled_frame["id"].tolist()
    assert dataset.labels.tolist() == [1, 2, 0] * 10
    assert dataset.reading.columns == ["a", "b", "c"]


def test_reading_reports_dialect_and_encoding(read_dataset, labeled_frame):
    reading = read_dataset(
        ("Birds\n" + to_csv(labeled_frame, sep=";", decimal=",")).encode("cp1252")
    ).reading
    assert (reading.separator, reading.decimal, reading.encoding) == (";", ",", "cp1252")
    assert (reading.header, reading.skipped_rows, reading.n_classes) == (True, 1, 3)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("1,,3", "missing_value: Line 29, column 'b', is missing"),
        ("NA,NA,NA", "missing_value: Line 29, column 'a', is missing"),
        ("1,2,inf", "infinite_value: Line 29, column 'c', is infinite"),
        ("1,about 2,3", "not_a_number: Line 29, column 'b', holds 'about 2'"),
        ("a,b,c", "not_a_number: Line 29, column 'a', holds 'a'"),
        ("1,2", "ragged_row: Line 29 (starting '1') has 2 values where the table has 3"),
        ("1,2,3,4", "ragged_row: Line 29 (starting '1') has 4 values where the table has 3"),
        ('1,2,"3', "not_a_number: Line 29, column 'c', holds '\"3'"),
        ('1,"2,3,4', "unclosed_quote: Line 29"),
    ],
)
def test_invalid_line_error_names_line_number(get_read_error, frame, line, expected, block_size):
    assert get_read_error("Title\n\n" + insert_line(frame, 26, line), missing="error").startswith(
        expected
    )


@pytest.mark.parametrize(("separator", "decimal_text"), [(",", "1.5"), (";", "1,5"), (";", "1.5")])
def test_csv_keeps_decimal_after_integer_blocks(read_dataset, separator, decimal_text, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 1000)
    samples = read_dataset(f"7{separator}3\n" * 3000 + f"{decimal_text}{separator}300\n").samples
    assert samples[[0, -1]].tolist() == [[7, 3], [1.5, 300]]


def test_float64_values_stay_exact(read_dataset):
    rows = [[1e9 + 0.25, 1e300, 1e-300], [1e9 + 0.5, -1e39, 0.1]]
    assert read_dataset(format_with_savetxt(rows, delimiter=",")).samples.tolist() == rows
