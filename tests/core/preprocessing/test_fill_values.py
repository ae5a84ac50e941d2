import numpy as np
import pytest

from loomsc_core import LoomSC, metrics
from tests.core import reference


@pytest.mark.parametrize("fill_value", [9.96921e36, -3.4e38, 1e20, 1e308, 2**31 - 1, -9999])
@pytest.mark.parametrize("units", [1, [1, 10, 100, 0.1]], ids=["one unit", "mixed units"])
@pytest.mark.parametrize("row_count", [45, 300])
def test_fill_value_leaves_other_labels_unchanged(device, fill_value, units, row_count):
    classes = np.arange(row_count) % 3
    samples = (
        9 * np.eye(4)[classes] + np.random.default_rng(0).normal(size=(row_count, 4))
    ) * units
    samples[7, 1] = fill_value
    model = LoomSC(3, device=device).fit(samples)
    assert metrics.accuracy(np.delete(classes, 7), np.delete(model.labels_, 7)) == 1
    assert np.array_equal(model.predict(samples), model.labels_)


def test_rows_with_fill_values_are_clustered_by_their_other_columns(device):
    classes = np.arange(300) % 3
    samples = 9 * np.eye(4)[classes] + np.random.default_rng(0).normal(size=(300, 4))
    samples[::7, 3] = 9.96921e36
    assert metrics.accuracy(classes, LoomSC(3, device=device).fit_predict(samples)) == 1


def test_fill_value_in_an_image_leaves_other_labels_unchanged(device):
    images, classes = reference.make_striped_images()
    images = images.astype(np.float32)
    images[0, 3, 3] = 9.96921e36
    labels = LoomSC(3, device=device).fit_predict(images)
    assert metrics.accuracy(classes[1:], labels[1:]) == 1
