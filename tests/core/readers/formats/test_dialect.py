import pytest
from numpy.testing import assert_array_equal


def test_space_inside_id_is_not_separator(read_dataset):
    assert read_dataset("name,a\nItem 1000,5\nItem 1001,6\n").samples.tolist() == [[5], [6]]


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize(
    "tokens",
    [
        {4: '"', 20: 'quoted"'},
        {0: '"'},
        {29: '"last'},
        {3: '"a', 4: '"b', 5: '"""'},
        {7: '"Heroes"(album)', 9: '5"'},
    ],
)
def test_tokens_with_quotes_keep_their_rows_and_spelling(read_dataset, values, separator, tokens):
    ids = [tokens.get(index, f"token{index}") for index in range(30)]
    lines = (
        separator.join([token, *map(str, row)]) for token, row in zip(ids, values, strict=True)
    )
    dataset = read_dataset("\n".join(lines))
    assert_array_equal(dataset.samples, values)
    assert dataset.ids.tolist() == ids


@pytest.mark.usefixtures("block_size")
def test_file_truncated_inside_quotes_raises_unclosed_quote(get_read_error, frame):
    content = frame.assign(note="a, b").to_csv(index=False)[:-3]
    assert get_read_error(content).startswith("unclosed_quote: Line 31")


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize(
    "pad", ["{:<14}".format, "{:>14}".format, lambda cell: cell + "\t" * (2 - len(cell) // 8)]
)
@pytest.mark.parametrize("city", ["Rome", "New York City"])
def test_whitespace_for_alignment_separates_cells(read_dataset, pad, city):
    rows = [["city", "mass", "plan"], *[[city, "1.5", "free"], ["Oslo", "12.75", "paid"]] * 5]
    content = "\n".join("  ".join(map(pad, row)) for row in rows)
    samples = read_dataset(content).samples
    assert samples.dictionaries["city"].tolist() == sorted([city.lower(), "oslo"])
    assert samples.values[:2, 1].tolist() == [1.5, 12.75]


@pytest.mark.parametrize("separator", [",", "\t"])
def test_digits_in_sentences_do_not_make_space_the_separator(read_dataset, separator):
    rows = [f"Section {index} says 1 2 3{' so' * (index % 4)}.{separator}b" for index in range(30)]
    dataset = read_dataset("\n".join([f"body{separator}k", *rows]))
    assert dataset.reading.column_types == {"body": "text", "k": "categorical"}


@pytest.mark.usefixtures("block_size")
def test_error_below_multiline_cells_names_its_line(get_read_error, customers):
    content = customers.assign(income=[*[1.5] * 29, float("inf")]).to_csv(index=False)
    assert get_read_error(content).startswith("infinite_value: Line 60,")


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize("index", [True, False])
def test_printed_frame_is_read_by_fixed_widths(read_dataset, frame, values, index):
    table = frame.assign(city=["New York", "Oslo", "San Jose"] * 10)
    samples = read_dataset(table.to_string(index=index)).samples
    assert_array_equal(samples.values[:, :3], values)
    assert samples.dictionaries["city"].tolist() == ["new york", "oslo", "san jose"]
