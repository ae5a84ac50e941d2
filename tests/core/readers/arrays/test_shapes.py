import pytest
from numpy.testing import assert_array_equal

from tests.core.readers.builders import make_mat5


def test_channel_axis_is_moved_last_or_dropped(read_dataset, images):
    assert_array_equal(read_dataset(images.transpose(0, 3, 1, 2)).samples, images)
    assert_array_equal(read_dataset(images[:, None, :, :, 0]).samples, images[..., 0])
    assert_array_equal(read_dataset(images[..., :1]).samples, images[..., 0])


@pytest.mark.parametrize(
    ("axes", "order"), [((0, 1, 2, 3), "row"), ((0, 3, 2, 1), "column"), ((0, 3, 1, 2), "planar")]
)
def test_flattened_image_order_is_detected(read_dataset, images, axes, order):
    dataset = read_dataset(images.transpose(axes).reshape(12, -1), image_shape="10x14x3")
    assert dataset.reading.image_order == order
    assert_array_equal(dataset.samples, images)


def test_square_images_default_to_the_format_order(read_dataset, images):
    square = images[:, :, :10, 0]
    column_major = square.transpose(0, 2, 1).reshape(12, -1)
    assert_array_equal(
        read_dataset(make_mat5({"fea": column_major}), image_shape="10,10").samples, square
    )
    assert_array_equal(read_dataset(square.reshape(12, -1), image_shape="10,10").samples, square)
    assert_array_equal(
        read_dataset(column_major, image_shape="10,10", image_order="column").samples, square
    )


def test_wrong_image_shape_error_names_both_sizes(get_read_error, values):
    assert "have 3 values, but image_shape=4×4 takes 16" in get_read_error(
        values, image_shape="4x4"
    )
