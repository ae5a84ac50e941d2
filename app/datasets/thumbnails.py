"""Thumbnails of a stored image dataset."""

import io
from math import prod

import numpy as np
from numpy.lib import format as npy
from PIL import Image

from app.context import Context
from app.datasets.images import make_thumbnail
from app.datasets.service import get_dataset_prefix, validate_sample_index
from app.db.models import Dataset
from app.errors import ServiceError
from loomsc_core.readers import SAMPLES_FILE
from loomsc_core.samples import Array
from loomsc_core.validation import DatasetStatistics

_HEADER_BYTES = 4096


def render_thumbnail(context: Context, *, dataset: Dataset, index: int) -> Image.Image:
    """Render one sample, reading only its byte range from storage.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.
    dataset : Dataset
        A dataset of images.
    index : int
        The row number, from 0.

    Returns
    -------
    Image.Image
        An 8-bit grayscale or RGB image.
    """
    prefix = get_dataset_prefix(dataset)
    validate_sample_index(dataset.n_samples, index)
    if not DatasetStatistics.model_validate(dataset.statistics).is_image:
        message = "The samples are vectors. Upload them with image_shape if they are flat images."
        raise ServiceError("not_an_image", message)
    return make_thumbnail(_read_sample(context, prefix, index))


def _read_sample(context: Context, prefix: str, index: int) -> Array:
    storage = context.storage
    header = io.BytesIO(storage.read_range(prefix, SAMPLES_FILE, start=0, length=_HEADER_BYTES))
    is_first_version = npy.read_magic(header) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, column_major, dtype = read_header(header)
    if column_major:  # A sample's values are not contiguous.
        samples = np.load(storage.get_file(prefix, SAMPLES_FILE), mmap_mode="r")
        return np.array(samples[index])
    length = prod(shape[1:]) * dtype.itemsize
    start = header.tell() + index * length
    data = storage.read_range(prefix, SAMPLES_FILE, start=start, length=length)
    return np.frombuffer(data, dtype).reshape(shape[1:])
