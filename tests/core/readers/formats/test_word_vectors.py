import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.core.readers.builders import make_zip

TOKENS = ["the", ",", '"', "nan", "#", "1990", "[1", "a;b", "id", "\xa0", "null", "'s", "%", "é"]
TOKENS += [f"word{index}" for index in range(10)] + [". . .", "at home", "the", "3.5", "\x85"]
VECTORS = np.random.default_rng(0).normal(size=(len(TOKENS), 10)).round(4)


def make_lines(tokens=TOKENS, vectors=VECTORS, ending="\n"):
    rows = zip(tokens, vectors.tolist(), strict=True)
    return "".join(" ".join([token, *map(str, row)]) + ending for token, row in rows)


@pytest.mark.parametrize("header", ["", f"{len(TOKENS)} 10\n"], ids=["glove", "word2vec"])
@pytest.mark.parametrize("ending", ["\n", " \n", "\r\n"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: make_zip({"a.vec": data})])
def test_any_token_becomes_id(read_dataset, header, ending, pack):
    dataset = read_dataset(pack((header + make_lines(ending=ending)).encode()))
    assert_array_equal(dataset.samples, VECTORS)
    assert (dataset.ids.tolist(), dataset.labels, dataset.warnings) == (TOKENS, None, [])
    assert dataset.reading.format == ("word2vec" if header else "glove")


def test_word2vec_with_integer_tokens_is_read(read_dataset):
    nodes = list(map(str, range(len(VECTORS))))
    dataset = read_dataset(f"{len(nodes)} 2\n{make_lines(nodes, VECTORS[:, :2])}")
    assert_array_equal(dataset.samples, VECTORS[:, :2])
    assert dataset.ids.tolist() == nodes


def test_like_reads_one_vector(read_dataset, read_layout):
    dataset = read_dataset(make_lines(["new"], VECTORS[:1]), like=read_layout(make_lines()))
    assert_array_equal(dataset.samples, VECTORS[:1])


@pytest.mark.parametrize(
    ("last_line", "expected"),
    [
        ("", "declares 30 vectors, but the file holds 29"),
        ("a 0.5", "ragged_row: Line 31"),
        ("a" + " 0.5" * 11, "ragged_row: Line 31"),
        ("a" + " 0.5" * 9 + " x", "not_a_number: Line 31"),
    ],
)
def test_invalid_line_is_named(get_read_error, last_line, expected):
    assert expected in get_read_error(f"30 10\n{make_lines()}{last_line}")


def test_table_with_scale_classes_or_missing_values_is_not_glove(read_dataset):
    names = [f"s{index}" for index in range(len(VECTORS))]
    scale = make_lines(["name"], np.arange(400.5, 410)[None])
    codes = np.column_stack([VECTORS, np.arange(len(names)) % 3])
    for content in (
        scale + make_lines(names),
        make_lines(names, codes),
        make_lines([name[:2] for name in names]),
        make_lines(names) + "last" + " 0.5" * 9 + " ?",
    ):
        assert read_dataset(content, missing="mean").reading.format == "csv"
