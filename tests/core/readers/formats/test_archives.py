import pytest
from numpy.testing import assert_array_equal

from tests.core.readers.builders import (
    encode_image,
    make_directory,
    make_image_archive,
    make_tar,
    make_zip,
)


def test_archive_with_data_file_is_read_as_table(read_dataset, get_read_error, frame, values):
    table = frame.to_csv(index=False).encode()
    assert_array_equal(
        read_dataset(make_zip({"d/birds.csv": table, "README.txt": b"x"})).samples, values
    )
    two_tables = make_tar({"a.csv": b"1,2", "b.csv": table})
    assert "'a.csv', 'b.csv'" in get_read_error(two_tables)
    assert_array_equal(read_dataset(two_tables, key="b.csv").samples, values)


@pytest.mark.parametrize("pack", [make_zip, make_tar])
@pytest.mark.parametrize("name", ["../0.png", "a/../../0.png", "/0.png", "..\\0.png"])
def test_member_path_outside_archive_raises_unsafe_path(get_read_error, images, pack, name):
    assert get_read_error(pack({name: encode_image(images[0])})).startswith("unsafe_path")


def test_truncated_archive_raises_broken_file(get_read_error, images):
    valid_png = encode_image(images[0])
    files = {"a.png": valid_png, "b.png": valid_png}
    assert get_read_error(make_zip(files)[:-30]).startswith("broken_file")
    for length in (1024, 1100, 1600):  # Between members, in a header, and in an image.
        assert get_read_error(make_tar(files)[:length]).startswith("broken_file")


def test_archive_without_samples_raises_specific_code(get_read_error):
    assert get_read_error(make_zip({"model/data.pkl": b"x"})).startswith("pickle_refused")
    assert get_read_error(make_zip({"photo.heic": b"x"})).startswith("no_samples")
    assert get_read_error(make_zip({})).startswith("no_samples")


def test_archive_above_limit_names_the_setting(get_read_error, images):
    content = make_image_archive(map(encode_image, images))
    assert "MAX_ARCHIVE_MEMBERS" in get_read_error(content, limits={"max_archive_members": 11})
    assert "140 pixels in '0.img'" in get_read_error(content, limits={"max_image_pixels": 139})
    assert "MAX_SAMPLES" in get_read_error(content, limits={"max_samples": 11})


def test_directory_is_read_as_archive_of_its_sorted_files(read_dataset, images, get_warning_codes):
    files = {f"{'ab'[i % 2]}/é{i:02}.png": encode_image(image) for i, image in enumerate(images)}

    def write(path):
        make_directory(files | {".cache/0.png": files["a/é00.png"], "a/.DS_Store": b"x"})(path)
        (path / "cycle").symlink_to(path)

    actual, expected = read_dataset(write), read_dataset(make_zip(dict(sorted(files.items()))))
    assert_array_equal(actual.samples, expected.samples)
    assert_array_equal(actual.ids, expected.ids)
    assert_array_equal(actual.labels, expected.labels)
    assert get_warning_codes(actual) == ["files_skipped"]


def test_directory_with_one_data_file_is_read_as_table(read_dataset, get_read_error, frame, values):
    dataset = read_dataset(make_directory({"birds.csv": frame.to_csv(index=False).encode()}))
    assert_array_equal(dataset.samples, values)
    assert dataset.reading.compression is None
    assert get_read_error(make_directory({})).startswith("no_samples")
