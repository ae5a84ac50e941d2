import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

from tests.core.readers.builders import encode_image, make_image_archive, make_tar, make_zip

DEEP_COLOR_ENCODERS = {
    "png": imagecodecs.png_encode,
    "png with alpha": lambda p: imagecodecs.png_encode(np.dstack([p, p[..., 0] | 65535])),
    "tiff": lambda p: imagecodecs.tiff_encode(p, photometric="rgb"),
    "lzw tiff": lambda p: imagecodecs.tiff_encode(p, photometric="rgb", compression="lzw"),
    "planar tiff": lambda p: imagecodecs.tiff_encode(
        p.transpose(2, 0, 1).copy(), photometric="rgb", planarconfig="separate"
    ),
    "ppm": lambda p: b"P6\n14 10\n65535\n" + p.astype(">u2").tobytes(),
}


@pytest.mark.parametrize("pack", [make_zip, make_tar, lambda files: make_tar(files, "w:gz")])
def test_image_archive_uses_paths_as_ids_and_directories_as_labels(
    read_dataset, images, get_warning_codes, pack
):
    files = {f"set/{'ab'[i % 2]}/{i}.PNG": encode_image(image) for i, image in enumerate(images)}
    ignored_files = {
        "__MACOSX/set/._0.png": b"x",
        "set/.DS_Store": b"x",
        "set/README.txt": b"Birds",
    }
    dataset = read_dataset(pack(ignored_files | files))
    assert_array_equal(dataset.samples, images)
    assert dataset.ids.tolist() == list(files)
    assert dataset.labels.tolist() == [0, 1] * 6
    assert get_warning_codes(dataset) == ["files_skipped"]
    unannotated = read_dataset(pack(files), id_column="none", label_column="none")
    assert unannotated.ids is None and unannotated.labels is None


@pytest.mark.parametrize(
    ("directories", "labels"),
    [
        (["train/a", "train/b", "test/a", "test/b"], [0, 1, 0, 1]),
        (["a/images", "a/images", "b/images", "b/images"], [0, 0, 1, 1]),
        (["set/a", "set/a", "set/b", "set"], [0, 0, 1, -1]),
        (["set"] * 4, None),
        (["train", "train", "test", "test"], None),
    ],
)
def test_labels_come_from_deepest_class_directory(read_dataset, images, directories, labels):
    actual = read_dataset(
        make_zip({f"{f}/{i}.png": encode_image(images[i]) for i, f in enumerate(directories)})
    ).labels
    assert (actual if actual is None else actual.tolist()) == labels


@pytest.mark.parametrize("pack", [make_zip, make_tar])
def test_all_image_formats_and_modes_decode_to_equal_pixels(read_dataset, images, pack):
    gray = images[0, ..., 0]
    image = Image.fromarray(gray)
    contents = [encode_image(gray, kind) for kind in ("PNG", "PPM", "TIFF", "BMP", "GIF")]
    contents += [encode_image(image.convert(mode)) for mode in ("RGB", "RGBA", "LA", "P")]
    contents += [
        encode_image(gray.astype(np.uint16) * 257, kind) for kind in ("PNG", "TIFF", "PPM")
    ]
    contents += [encode_image(gray, "TIFF", compression="tiff_lzw")]
    contents += [encode_image(gray, "WEBP", lossless=True), encode_image(gray, "JPEG", quality=100)]
    samples = read_dataset(make_image_archive(contents, pack)).samples
    assert (samples.shape, samples.dtype) == ((15, 10, 14), np.uint8)
    assert_array_equal(samples[:-1], np.broadcast_to(gray, (14, 10, 14)))
    assert_allclose(samples[-1], gray, atol=2)


def test_16_bit_gray_images_keep_precision_on_shared_scale(read_dataset):
    ramp = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    training = read_dataset(make_image_archive([encode_image(ramp), encode_image(ramp // 8)]))
    assert_allclose(training.samples, np.stack([ramp, ramp // 8]) / 4095 * 255, rtol=1e-6)
    prediction = read_dataset(make_image_archive([encode_image(ramp // 8)]), like=training.layout)
    assert_array_equal(prediction.samples[0], training.samples[1])


def test_transparent_pixels_become_white(read_dataset):
    overlay = np.zeros((8, 8, 4), np.uint8)
    overlay[2:4, :, 3] = 255
    assert_array_equal(
        read_dataset(make_image_archive([encode_image(overlay)])).samples[0], 255 - overlay[..., 3]
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_orientation_is_applied(read_dataset, images, kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    rotated = np.rot90(images[0, ..., 0])
    content = encode_image(rotated, kind, exif=exif, quality=100) if kind == "JPEG" else None
    content = content or encode_image(rotated, kind, exif=exif, lossless=True)
    assert_allclose(
        read_dataset(make_image_archive([content])).samples[0], images[0, ..., 0], atol=2
    )


def test_mixed_sizes_resize_to_median_and_keep_color(read_dataset, images, get_warning_codes):
    outlier = Image.fromarray(images[2, ..., 0]).resize((50, 33))
    content = make_image_archive(
        [encode_image(images[0]), encode_image(images[1]), encode_image(outlier)]
    )
    dataset = read_dataset(content)
    assert_array_equal(dataset.samples[:2], images[:2])
    assert get_warning_codes(dataset) == ["images_resized"]
    assert read_dataset(content, image_shape="6x8").samples.shape == (3, 6, 8)


def test_large_photograph_is_downscaled(read_dataset, images):
    photograph = Image.fromarray(images[0]).resize((1600, 1200))
    assert read_dataset(make_image_archive([encode_image(photograph, "JPEG")])).samples.shape == (
        1,
        224,
        256,
        3,
    )


def test_like_converts_images_to_reference_size_and_mode(read_dataset, get_read_error, images):
    layout = read_dataset(make_image_archive([encode_image(images[0, ..., 0])])).layout
    large = encode_image(Image.fromarray(images[1]).resize((70, 70)))
    assert read_dataset(make_image_archive([large]), like=layout).samples.shape == (1, 10, 14)
    assert read_dataset(large, like=layout).samples.shape == (1, 10, 14)
    assert "single image" in get_read_error(large)


@pytest.mark.parametrize("form", DEEP_COLOR_ENCODERS)
def test_16_bit_color_keeps_low_bits(read_dataset, form):
    pixels = np.random.default_rng(0).integers(0, 4096, (2, 10, 14, 3), np.uint16)
    dataset = read_dataset(make_image_archive(map(DEEP_COLOR_ENCODERS[form], pixels)))
    assert_allclose(dataset.samples, pixels / 4095 * 255, atol=1e-4)


def test_16_bit_images_for_8_bit_layout_do_not_depend_on_batch(read_dataset, images):
    like = read_dataset(make_image_archive(map(encode_image, images))).layout
    color = imagecodecs.png_encode(images[0].astype(np.uint16) * 257)
    dim, bright = (encode_image(images[1, ..., 0].astype(np.uint16) * gain) for gain in (4, 257))
    batch = read_dataset(make_image_archive([color, dim, bright]), like=like).samples
    assert_array_equal(batch[0], images[0])
    assert_array_equal(batch[1], read_dataset(dim, like=like).samples[0])


@pytest.mark.parametrize("length", [0, 20, -60], ids=["empty", "in header", "in pixels"])
def test_truncated_image_is_skipped_and_named(read_dataset, get_read_error, images, length):
    files = {f"{'ab'[i % 2]}/{i}.png": encode_image(image) for i, image in enumerate(images[:5])}
    files["b/1.png"] = files["b/1.png"][:length]
    dataset = read_dataset(make_zip(files))
    assert_array_equal(dataset.samples, images[[0, 2, 3, 4]])
    assert dataset.ids.tolist() == ["a/0.png", "a/2.png", "b/3.png", "a/4.png"]
    assert dataset.labels.tolist() == [0, 0, 1, 0]
    (warning,) = dataset.warnings
    assert warning.code == "broken_image" and "'b/1.png'" in warning.message
    assert read_dataset(make_zip(files), id_column="none").ids.tolist() == [0, 2, 3, 4]
    error = get_read_error(make_zip({"b/1.png": files["b/1.png"]}))
    assert error.startswith("broken_image") and "'b/1.png'" in error
