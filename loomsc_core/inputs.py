"""Conversion of a Python caller's data to samples."""

from math import prod
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from loomsc_core.errors import InputError
from loomsc_core.model.model import Model
from loomsc_core.preprocessing.alignment import align_columns
from loomsc_core.samples import (
    ColumnSchema,
    Samples,
    TypedTable,
    densify_rows,
    get_values,
    list_column_types,
)


def convert_samples(data: Any) -> Samples:
    """Validate an array-like and convert it to samples, without a copy where possible.

    Parameters
    ----------
    data : Any
        Dense or sparse rows (n, d), or images (n, h, w) or (n, h, w, c), or a `TypedTable`.

    Returns
    -------
    Samples
        A numeric array, a canonical CSR array, or the `TypedTable`.
    """
    if isinstance(data, TypedTable):
        return data
    try:
        samples = check_array(data, accept_sparse="csr", allow_nd=True, ensure_all_finite=False)
        if samples.dtype == object:
            samples = samples.astype(np.float64)
    except ValueError as error:
        raise InputError("invalid_data", str(error)) from error
    if samples.ndim > 4 or 0 in samples.shape or samples.dtype.kind not in "biuf":
        raise InputError(
            "invalid_data",
            "Samples must be numbers shaped (n, d), (n, h, w) or (n, h, w, c), "
            f"not {samples.dtype} shaped {samples.shape}.",
        )
    if scipy.sparse.issparse(samples):
        samples = scipy.sparse.csr_array(samples, copy=not samples.has_canonical_format)
        samples.sum_duplicates()
    return samples


def align_samples(samples: Samples, model: Model) -> Samples:
    """Give samples the columns and the shape of a model's training data.

    Parameters
    ----------
    samples : Samples
        Input samples. A `TypedTable` is matched by column name if the model has names.
    model : Model
        The fitted model.

    Returns
    -------
    Samples of shape (n_samples, *model.sample_shape)
        Input for `Model.predict`.
    """
    columns = model.columns
    if isinstance(samples, TypedTable):
        names = model.feature_names or [column.name for column in samples.columns]
        columns = columns or tuple(ColumnSchema(name=name, type="numeric") for name in names)
        samples = align_columns(samples, columns)
    elif columns and any(column.type != "numeric" for column in columns):
        values = densify_rows(reshape_samples(samples, model.sample_shape))
        numeric = tuple(ColumnSchema(name=column.name, type="numeric") for column in columns)
        samples = align_columns(TypedTable(values, numeric), columns)
    if list_column_types(samples) == ["numeric"]:
        samples = get_values(samples)
    return reshape_samples(samples, model.sample_shape)


def reshape_samples(samples: Samples, expected_shape: tuple[int, ...]) -> Samples:
    """Reshape samples for a model; flat rows and images of equal size are interchangeable.

    Parameters
    ----------
    samples : Samples
        Input samples, one per row.
    expected_shape : tuple[int, ...]
        Shape of one training sample.

    Returns
    -------
    Samples of shape (n_samples, *expected_shape)
        The same values.
    """
    shape = samples.shape[1:]
    if shape == expected_shape:
        return samples
    are_images = len(shape) > 1 and len(expected_shape) > 1
    if prod(shape) != prod(expected_shape) or (are_images and shape[:2] != expected_shape[:2]):
        raise InputError(
            "wrong_shape",
            f"X has {prod(shape)} features, but LoomSC is expecting "
            f"{prod(expected_shape)} features as input: shape {expected_shape}, not {shape}.",
        )
    return densify_rows(samples).reshape(-1, *expected_shape)
