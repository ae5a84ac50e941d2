import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.core.readers.builders import format_with_savetxt, insert_line, to_csv

NUMERIC_CSV_FORMS = {
    "no header": lambda f: to_csv(f, header=False),
    "no header, decimal commas": lambda f: to_csv(f, header=False, sep=";", decimal=","),
    "title and no header": lambda f: "Birds\n" + to_csv(f, header=False),
    "0,1,2 header": lambda f: to_csv(pd.DataFrame(f.to_numpy())),
    "0,1,2 header and index": lambda f: pd.DataFrame(f.to_numpy()).to_csv(),
    "index and no header": lambda f: f.to_csv(header=False),
    "index saved twice": lambda f: f.reset_index(names="Unnamed: 0").to_csv(),
    "filtered index": lambda f: f.set_axis(range(5, 95, 3)).to_csv(),
    "R's write.csv": lambda f: f.set_axis(map(str, range(1, 31))).to_csv(
        quoting=csv.QUOTE_NONNUMERIC
    ),
    "R's write.table": lambda f: f.set_axis(range(1, 31)).to_csv(sep=" ", index_label=False),
    "savetxt": lambda f: format_with_savetxt(f),
    "savetxt with a header": lambda f: format_with_savetxt(f, header="a b c"),
    "savetxt with comments": lambda f: format_with_savetxt(f, header="30 birds of 3 kinds\nrun 7"),
    "aligned columns": lambda f: format_with_savetxt(f, fmt="%12.2f"),
    "years as names": lambda f: f.set_axis([2019, 2020, 2021], axis=1).to_csv(index_label="id"),
}


@pytest.mark.parametrize("form", NUMERIC_CSV_FORMS)
def test_header_and_index_are_excluded_from_samples(read_dataset, frame, values, form, block_size):
    assert_array_equal(read_dataset(NUMERIC_CSV_FORMS[form](frame)).samples, values)


def test_wavelength_header_is_detected_with_warning(read_dataset, get_warning_codes):
    spectra = np.random.default_rng(0).random((9, 12)).round(3)
    content = to_csv(pd.DataFrame(spectra, columns=np.linspace(400, 700, 12).round(1)))
    dataset = read_dataset(content)
    assert_array_equal(dataset.samples, spectra)
    assert get_warning_codes(dataset) == ["header_guessed"]
    assert len(read_dataset(content, header="false").samples) == 10


def test_range_header_above_integers_is_detected(read_dataset):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 3))
    assert_array_equal(read_dataset(to_csv(pd.DataFrame(pixels))).samples, pixels)


@pytest.mark.parametrize("content", ["1,2,3\n4,1,7\n0,5,2", "0,1,2\n3,4,5\n6,7,8", "5\n7\n2"])
def test_small_integer_table_keeps_first_row(read_dataset, content):
    assert len(read_dataset(content).samples) == 3


@pytest.mark.parametrize("first_row", ["1,2", "1,2,3,4", "1,x,3", "NA,NA,NA", "7"])
def test_invalid_first_row_raises(get_read_error, frame, first_row):
    assert "Line 1" in get_read_error(
        f"{first_row}\n{to_csv(frame, header=False)}", missing="error"
    )


def test_first_sample_without_values_raises(get_read_error, labeled_frame):
    assert "Line 2, column 'a'" in get_read_error(
        insert_line(labeled_frame, 1, "first,,,,kiwi"), missing="error"
    )


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("row", ["ND,<0.1,ND", "ND,ND,ND", "<0.1,0.5,>100", "n.d.,BDL,<LOD"])
def test_censored_first_row_raises_not_a_number(get_read_error, frame, header, row):
    content = "a,b,c\n" * header + f"{row}\n" + frame.to_csv(index=False, header=False)
    message = get_read_error(content)
    assert message.startswith(f"not_a_number: Line {1 + header}")
    assert f"holds {row.split(',')[0]!r}" in message


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize("row", ["s0,lost,lost,lost,", "first,lost,lost,lost,kiwi", "x,a,1,b,y"])
def test_text_row_below_header_with_sample_cells_raises_not_a_number(
    get_read_error, labeled_frame, row
):
    content = f"id,a,b,c,label\n{row}\n" + labeled_frame.to_csv(index=False, header=False)
    assert get_read_error(content).startswith("not_a_number: Line 2")


@pytest.mark.usefixtures("block_size")
def test_first_row_of_na_with_id_stays_a_sample(read_dataset, labeled_frame):
    content = "id,a,b,c,label\nx,NA,NA,NA,y\n" + labeled_frame.to_csv(index=False, header=False)
    assert read_dataset(content, missing="mean").ids.tolist() == ["x", *labeled_frame["id"]]


@pytest.mark.usefixtures("block_size")
def test_header_of_ranges_stays_a_header(read_dataset, frame):
    dataset = read_dataset("<18,18-65,>65\n" + frame.to_csv(index=False, header=False))
    assert dataset.reading.columns == ["<18", "18-65", ">65"]


@pytest.mark.parametrize(
    "units", [",-,,,,,", ",EUR,,,,,", "-,-,-,-,-,-,-", "---,---,---,---,---,---,---"]
)
def test_units_row_of_a_mixed_table_is_skipped(read_dataset, customers, units):
    assert len(read_dataset(insert_line(customers, 1, units)).samples) == 30


@pytest.mark.parametrize(
    "header",
    [
        "country,2019,2020,2021\n",
        "country,2020,2010,2000\n",
        "country,2024-01-01,2024-02-01,2024-03-01\n",
    ],
)
def test_years_or_dates_are_a_header(read_dataset, header):
    dataset = read_dataset(header + "Chad,1.5,3,2\nPeru,7,2005,9\n")
    assert dataset.layout.columns == header.strip().split(",")[1:]


@pytest.mark.parametrize("before", ["", "color,size,count\n", "Survey\n\ncolor,size,count\n"])
def test_first_samples_without_numbers_are_kept(read_dataset, before):
    rows = "red,big,\nblue,huge,NA\n" + "red,small,3\nblue,big,8\n" * 5
    assert len(read_dataset(before + rows).samples) == 12


@pytest.mark.parametrize(
    "before", ["", "x,z,w\n", "Survey,,\n,,\nx,z,w\n", "Survey of 2024\nx,z,w\n-,-,-\n"]
)
@pytest.mark.parametrize("after", ["", "Source: survey\n"])
def test_table_without_numbers_keeps_exactly_its_samples(read_dataset, before, after):
    dataset = read_dataset(before + "red,big,no\nblue,size 2,yes\n" * 5 + after)
    assert (dataset.samples.shape, dataset.reading.header) == ((10, 3), bool(before))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("What could we do better next time?,Plan", "I think that item {} was too slow,free"),
        (
            "What could we do better?,What did you like most?",
            "Item {} was too slow,The staff was kind",
        ),
        ("type,smoker", "a,smoker"),
    ],
)
def test_header_that_resembles_its_text_columns_stays_a_header(read_dataset, header, row):
    dataset = read_dataset("\n".join([header, *map(row.format, range(30))]))
    assert (dataset.layout.columns, len(dataset.samples)) == (header.split(","), 30)


@pytest.mark.parametrize("header", ["", "price,doors,persons\n"])
def test_first_samples_with_words_among_numbers_are_kept(read_dataset, header):
    rows = "high,5more,more\n" + "low,2,2\nhigh,3,4\nlow,5more,more\n" * 9
    assert read_dataset(header + rows).samples.shape == (28, 3)


def test_first_sentence_beside_a_rare_category_is_a_sample(read_dataset, get_warning_codes):
    rows = [f"Why is payment {index} still pending?,topic{index % 25}" for index in range(5, 35)]
    dataset = read_dataset("\n".join(["Where is my new card?,cards", *rows]))
    assert (len(dataset.samples), get_warning_codes(dataset)) == (31, ["header_guessed"])
