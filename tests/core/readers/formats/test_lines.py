import csv
import gzip

import pandas as pd
import pytest

from tests.core.readers.builders import decode_column, make_zip

PROSE = [
    "My order, placed on 3 May, has not arrived.",
    '"Never again," she said, and I agree',
    'The 27" screen flickers; please send another',
    '"Unclosed quote at the start of a line',
    "I was charged $1,200.50 twice",
    "Thanks",
    "[urgent] cannot log in | error 403",
    "# not a comment, just a ticket",
    "Total refund is what I want",
]
CORPORA = {
    "prose": PROSE,
    "short first line": PROSE[5:] + PROSE[:5],
    "greeting first": ["Hi, thanks", *PROSE],
    "one comma in each": [f"Hello, my {x} has stopped working today" for x in ("tv", "pc", "car")],
    "two commas in each": [f"Sorry, but the {x} is broken, so send me another" for x in "abcd"],
    "template with numbers": [f"Order {index} has not arrived yet" for index in range(9)],
    "equal word counts": ["red fox runs far", "old dog eats meat", "big cat naps often"],
    "titles": ["red shoes", "blue denim jacket", "wool socks", "iPhone 13 case"],
    "chinese": ["我的订单还没有到，请帮我查一下", "屏幕坏了,我想退货,谢谢你们", "无法登录我的账户"],
}
TABLES = {
    "id and text": "id,text\n" + "".join(f"{i},the parcel {i} never came\n" for i in range(5)),
    "quoted text": "".join(f'a{i},"late, again, and\nwet {i}"\n' for i in range(5)),
    "tab": "".join(f"spam\twin a prize now, call {i}\n" for i in range(5)),
    "semicolon": "".join(f"the {x} is late, again;{x} is the name\n" for x in "abcd"),
    "padded": "".join(f"New York, light {x}, very large\n" for x in "abcd"),
    "padded text": "topic, body\n" + "".join(f"{x}, the parcel {x} never came\n" for x in "abcd"),
    "spaces": "".join(f"{x} red{x} big{x} round{x} {ord(x)}.5\n" for x in "abcd"),
    "json": "".join(f'{{"text": "the parcel {x} never came to my home"}}\n' for x in "abcd"),
}


@pytest.mark.parametrize("name", CORPORA)
def test_each_line_of_prose_is_one_document(read_dataset, name):
    dataset = read_dataset("\n".join(CORPORA[name]) + "\n")
    assert [(column.name, column.type) for column in dataset.samples.columns] == [("text", "text")]
    assert decode_column(dataset.samples) == CORPORA[name]
    assert (dataset.reading.format, dataset.ids, dataset.warnings) == ("lines", None, [])


@pytest.mark.parametrize("name", TABLES)
def test_table_with_text_is_not_read_as_lines(read_dataset, name):
    reading = read_dataset(TABLES[name]).reading
    assert reading.format != "lines"
    assert len(reading.column_types) > 1 or name == "json"


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: make_zip({"a.txt": data})])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_blank_lines_are_counted_in_ids(read_dataset, get_warning_codes, pack, encoding):
    lines = ["", *PROSE[:2], " ", *PROSE[2:], "", ""]
    dataset = read_dataset(pack("\r\n".join(lines).encode(encoding)))
    assert [lines[index] for index in dataset.ids] == decode_column(dataset.samples) == PROSE
    assert get_warning_codes(dataset) == ["empty_rows"]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(
    "name", ["review", "Kommentar", "What went wrong, if anything?", "0", None]
)
def test_one_column_csv_is_unquoted_and_keeps_its_header(read_dataset, name, quoting):
    documents = [*PROSE, "two lines,\n\nand a gap"]
    content = pd.DataFrame({name: documents}).to_csv(
        index=False, header=bool(name), quoting=quoting
    )
    dataset = read_dataset(content)
    assert decode_column(dataset.samples) == documents
    assert (dataset.layout.columns, dataset.ids) == ([name or "text"], None)


@pytest.mark.parametrize("title", ["", "sep=;\n", 'Support report\n""\n'])
def test_one_column_export_with_title_and_unquoted_commas_is_unquoted(read_dataset, title):
    content = title + pd.DataFrame({"review": PROSE}).to_csv(index=False, sep=";")
    dataset = read_dataset(content)
    assert (decode_column(dataset.samples), dataset.layout.columns) == (PROSE, ["review"])
    assert (dataset.ids, dataset.reading.skipped_rows) == (None, title.count("\n"))


def test_repeated_short_lines_are_categories(read_dataset):
    samples = read_dataset("opinion\n" + "strongly agree\nstrongly disagree\n" * 5).samples
    assert [(column.name, column.type) for column in samples.columns] == [
        ("opinion", "categorical")
    ]
    assert len(samples) == 10


def test_header_option_overrides_detection(read_dataset):
    content = "\n".join(["text", *PROSE])
    assert decode_column(read_dataset(content).samples) == PROSE
    assert decode_column(read_dataset(content, header=False).samples) == ["text", *PROSE]
    assert read_dataset("\n".join(PROSE), header=True).layout.columns == PROSE[:1]


@pytest.mark.parametrize("documents", [["Thanks"], ["Hello, world"], ["404", "1 2 3"], PROSE[:1]])
@pytest.mark.parametrize("header", [[], ["Review"]])
def test_like_text_model_reads_any_lines_as_documents(read_dataset, read_layout, header, documents):
    like = read_layout("\n".join(["review", *PROSE]))
    samples = read_dataset("\n".join(header + documents), like=like).samples
    assert (samples.columns[0].name, decode_column(samples)) == ("review", documents)


TICKETS = [
    f"The {item} arrived late and broken"
    for item in ["tv", "pc", "car", "bed", "fan", "pan", "cup"]
]


@pytest.mark.parametrize("header", ["review,", "review"])
@pytest.mark.parametrize("index", [0, 4, 7])
@pytest.mark.parametrize("cell", ["Total waste", "Hi, it broke", '"It broke,\nand I am sad"'])
def test_trailing_commas_missing_from_one_row_lose_no_document(read_dataset, header, index, cell):
    cells = [*TICKETS[:index], cell, *TICKETS[index:]]
    lines = [header, *(text if text == cell else f"{text}," for text in cells)]
    dataset = read_dataset("\n".join(lines) + "\n")
    assert decode_column(dataset.samples) == [text.strip('"') for text in cells]
    assert (dataset.layout.columns, dataset.warnings) == (["review"], [])


@pytest.mark.parametrize("tail", ["red\ntotal,\n", "red,dark\nred,\n"])
def test_categories_with_trailing_commas_keep_every_row(read_dataset, tail):
    dataset = read_dataset("color,\n" + "red,\nblue,\n" * 4 + tail)
    assert (len(dataset.samples), dataset.layout.columns[0]) == (10, "color")


def test_mostly_empty_second_column_is_kept(read_dataset):
    content = "review,topic\n" + "".join(f"{text},\n" for text in TICKETS) + "It is lost,post\n"
    assert read_dataset(content).layout.columns == ["review", "topic"]


@pytest.mark.parametrize("template", ["sep=,\n{}", "```\n{}```\n", "```csv\n{}```"])
@pytest.mark.parametrize("header", [[], ["review"]])
@pytest.mark.parametrize("cells", [TICKETS, ["red", "blue"] * 4, ["1.5", "2.5", "0.25"]])
def test_separator_hint_or_fence_does_not_change_one_column(read_dataset, template, header, cells):
    content = "\n".join(header + cells) + "\n"
    expected, actual = read_dataset(content), read_dataset(template.format(content))
    assert (len(actual.samples), actual.ids) == (len(cells), None)
    assert actual.layout.columns == expected.layout.columns


@pytest.mark.parametrize("first", ["My parcel never came at all", "Broken again"])
def test_headerless_sentences_and_category_keep_first_row_and_warn(
    read_dataset, get_warning_codes, first
):
    rows = [f"{text},{('billing', 'post')[i % 2]}\n" for i, text in enumerate([first, *TICKETS])]
    dataset = read_dataset("".join(rows))
    assert (len(dataset.samples), get_warning_codes(dataset)) == (8, ["header_guessed"])
    assert read_dataset("".join(["review,topic\n", *rows])).warnings == []
