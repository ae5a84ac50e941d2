import pytest

from tests.core.readers.builders import (
    decode_column,
    encode_image,
    make_directory,
    make_tar,
    make_zip,
)

DOCUMENTS = {
    "set/food/a.txt": "Bread, butter\nand a café au lait",
    "set/food/b.MD": '# Soup\n\n"Stir," she said',
    "set/sport/10433": "The match ended in a draw",
    "set/sport/c.rst": "A naïve pass lost the game",
}
FILES = {name: text.encode() for name, text in DOCUMENTS.items()}


@pytest.mark.parametrize("pack", [make_zip, make_tar, make_directory])
def test_paths_become_ids_and_directories_labels(read_dataset, pack):
    others = {"set/README.md": b"About the set", "set/food/empty.txt": b"\n", "set/a.pdf": b"\0"}
    dataset = read_dataset(pack(FILES | others))
    assert [(column.name, column.type) for column in dataset.samples.columns] == [("text", "text")]
    assert decode_column(dataset.samples) == list(DOCUMENTS.values())
    assert (dataset.ids.tolist(), dataset.labels.tolist()) == (list(DOCUMENTS), [0, 0, 1, 1])
    (warning,) = dataset.warnings
    assert warning.code == "files_skipped" and all(name in warning.message for name in others)
    unannotated = read_dataset(pack(FILES), id_column="none", label_column="none")
    assert (unannotated.ids, unannotated.labels, unannotated.samples.shape) == (None, None, (4, 1))


def test_each_document_has_its_own_encoding(read_dataset, get_read_error, get_warning_codes):
    encodings = zip(DOCUMENTS.items(), ["cp1252", "utf-16", "utf-8-sig", "cp1252"], strict=True)
    files = {name: text.replace("\n", "\r\n").encode(codec) for (name, text), codec in encodings}
    dataset = read_dataset(make_zip(files))
    assert decode_column(dataset.samples) == list(DOCUMENTS.values())
    assert get_warning_codes(dataset) == ["encoding_guessed"]
    error = get_read_error(make_zip(FILES | {"ru.txt": "Привет, мир".encode("cp1251")}))
    assert error.startswith("unknown_encoding: In 'ru.txt'")


def test_notes_beside_table_or_images_are_not_samples(read_dataset, get_read_error, frame, images):
    notes = {"a.md": b"How it was measured", "b.md": b"Who measured it"}
    table = frame.to_csv(index=False).encode()
    assert read_dataset(make_zip(notes | {"data.txt": table})).samples.shape == (30, 3)
    captions = {f"{index}.txt": b"A bird on a branch" for index in range(len(images))}
    photographs = {f"{index}.png": encode_image(image) for index, image in enumerate(images)}
    assert read_dataset(make_zip(captions | photographs)).samples.shape == images.shape
    assert get_read_error(make_zip({"a.txt": table, "b.txt": table})).startswith("ambiguous_array")


def test_like_reads_one_document_or_lines(read_dataset, read_layout):
    like, text = read_layout(make_zip(FILES)), "First line of text\nSecond line of text"
    assert decode_column(read_dataset(make_zip({"new.txt": text}), like=like).samples) == [text]
    assert decode_column(read_dataset(text, like=like).samples) == text.split("\n")
