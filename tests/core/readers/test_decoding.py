import io
import json
import tarfile

import numpy as np
import pandas as pd
import pytest

from tests.core.readers.builders import encode_image, make_xlsx, make_zip, to_rows

NON_WESTERN_IDS = [
    ("shift_jis", ["東京", "大阪"]),
    ("shift_jis", ["田中", "サンプル"]),
    ("gbk", ["北京", "样本"]),
    ("gbk", ["男", "女"]),
    ("cp1251", ["Москва", "образец"]),
    ("cp1251", ["Да", "x"]),
    ("cp1250", ["Łódź", "Wałęsa"]),
    ("cp1253", ["Αθήνα", "x"]),
    ("euc_kr", ["서울", "부산"]),
    ("big5", ["台北", "高雄"]),
    ("utf-16-le", ["Müller", "x"]),
]

WESTERN_IDS = [
    *("Müller", "Größe", "café", "São João", "ação", "°C", "µg/m³", "€€€", "£5", "it’s", "m²"),
    *(
        "“quoted” – x",
        "Åsa Øre",
        "Hämäläinen",
        "1\xa0234 x",
        "Þórður",
        "À côté",
        "½ ±",
        "«\xa0été\xa0»",
    ),
]


def make_csv(ids):
    return "id,a\n" + "".join(f"{name},{index}.5\n" for index, name in enumerate(ids))


def make_archive(kind, raw_name, content):
    if kind == "zip":
        placeholder = "#" * len(raw_name)
        return make_zip({placeholder: content}).replace(placeholder.encode(), raw_name)
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT) as tar:
        info = tarfile.TarInfo(raw_name.decode(errors="surrogateescape"))
        info.size = len(content)
        tar.addfile(info, io.BytesIO(content))
    return file.getvalue()


def test_late_non_ascii_byte_selects_cp1252(read_dataset):
    content = "id,a\n" + "".join(f"s{i},0.{i}\n" for i in range(9000)) + "Müller,1\n"
    assert read_dataset(content.encode("cp1252")).ids[-1] == "Müller"


@pytest.mark.parametrize(("encoding", "ids"), NON_WESTERN_IDS)
def test_non_western_encoding_requires_the_option(read_dataset, get_read_error, encoding, ids):
    content = make_csv(ids).encode(encoding)
    assert "encoding=" in get_read_error(content)
    assert read_dataset(content, encoding=encoding.upper()).ids.tolist() == ids


@pytest.mark.parametrize("name", WESTERN_IDS)
def test_cp1252_is_decoded_with_a_warning(read_dataset, get_warning_codes, name):
    dataset = read_dataset(make_csv(["x", name]).encode("cp1252"))
    assert dataset.ids.tolist() == ["x", name]
    assert "encoding_guessed" in get_warning_codes(dataset)


@pytest.mark.parametrize("name", ["Müller", "東京", "it’s"])
@pytest.mark.parametrize("byte", [b"\xff", b"\x81", b"\xe9"])
def test_late_invalid_byte_in_utf8_raises_with_line_number(get_read_error, name, byte):
    content = make_csv([name, *["x" * 1000] * 1200]).encode() + b"y" + byte + b",1\n"
    message = get_read_error(content)
    assert message.startswith("unknown_encoding") and "line 1,203" in message


def test_wrong_encoding_option_raises(get_read_error):
    content = make_csv(["é"]).encode("cp1252")
    assert "byte 0xE9 in line 2 is not valid utf-8" in get_read_error(content, encoding="utf8")


@pytest.mark.parametrize("name", ["klingon", "zlib", "rot13"])
def test_unknown_codec_raises_invalid_option(get_read_error, name):
    assert get_read_error("1,2\n", encoding=name).startswith("invalid_option: encoding")


@pytest.mark.parametrize("encoding", ["gbk", "utf-8", "utf-16", "utf-32"])
def test_like_inherits_encoding_unless_file_is_unicode(read_dataset, encoding):
    like = read_dataset(make_csv(["北京", "样本"]).encode("gbk"), encoding="gbk").layout
    assert read_dataset(make_csv(["上海"]).encode(encoding), like=like).ids.tolist() == ["上海"]


@pytest.mark.parametrize(
    "serialize",
    [
        lambda frame: frame.to_csv(index=False),
        lambda frame: frame.iloc[:, ::-1].to_csv(index=False, sep="\t"),
        lambda frame: frame.iloc[:, ::-1].to_csv(index=False) + "Source: survey",
        lambda frame: frame.to_json(orient="records", lines=True),
        lambda frame: json.dumps(frame.to_dict("list")),
        lambda frame: frame.to_parquet(),
        lambda frame: make_xlsx(data=to_rows(frame)),
        lambda frame: {"X": frame[["a", "b"]].to_numpy(), "ids": frame["id"].to_numpy(str)},
    ],
)
def test_ids_keep_outer_spaces(read_dataset, serialize):
    ids = ["x", " x", "x ", "  x  "]
    frame = pd.DataFrame({"id": ids, "a": [1.5, 2, 3, 4], "b": 0.5})
    assert read_dataset(serialize(frame)).ids.tolist() == ids


def test_padding_beside_every_separator_is_not_part_of_ids(read_dataset):
    assert read_dataset("a   | id | b\n1.5 | x  | 2\n2.5 | yy | 3\n").ids.tolist() == ["x", "yy"]


def test_byte_string_ids_follow_the_encoding_option(read_dataset, get_read_error):
    arrays = {"X": np.eye(2), "ids": np.array(["北京".encode("gbk"), b"x"])}
    assert get_read_error(arrays).startswith("unknown_encoding")
    assert read_dataset(arrays, encoding="gbk").ids.tolist() == ["北京", "x"]


@pytest.mark.parametrize(("kind", "western_encoding"), [("zip", "cp437"), ("tar", "cp1252")])
def test_archive_member_names_are_decoded(
    read_dataset, get_read_error, images, kind, western_encoding
):
    def pack(name, encoding):
        return make_archive(kind, name.encode(encoding), encode_image(images[0]))

    assert read_dataset(pack("表紙.png", "utf-8")).ids.tolist() == ["表紙.png"]
    assert read_dataset(pack("café.png", western_encoding)).ids.tolist() == ["café.png"]
    assert read_dataset(pack("表紙.png", "shift_jis"), encoding="shift_jis").ids.tolist() == [
        "表紙.png"
    ]
    assert get_read_error(pack("北京.png", "gbk")).startswith("unknown_encoding")
