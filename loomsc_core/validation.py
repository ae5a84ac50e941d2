"""Dataset statistics, and the checks and memory estimate that precede a fit."""

from math import prod

import numpy as np
from pydantic import BaseModel

from loomsc_core.config import (
    IMAGE_ENCODERS,
    TEXT_ENCODERS,
    FeatureConfig,
    build_config,
    make_parameter_error,
)
from loomsc_core.errors import InputError
from loomsc_core.params import MAX_CLUSTERS, Params
from loomsc_core.samples import ColumnType, Samples, get_values, hash_rows, list_column_types

MAX_DIRECT_WIDTH = 120  # The direct solver decomposes a matrix of side m(m + 1)/2.
CONV_SIDE = 48  # The paper's three stride-2 layers reduce this image side to a 30×6×6 code.

# Choices are made on the landmarks alone, which keeps time and memory linear in n.
_MAX_LANDMARKS, _MIN_LANDMARKS = 16_000, 4000
_MAX_LANDMARK_VALUES = 2**27  # 512 MB of float32.
_WORKSPACE_BYTES = 5 * 2**26  # Chunks, graphs and Gram matrices.
_ENCODED_WIDTH = 1200  # About the width of an image's features, and above a sparse row's.
_HASHED_VALUES = 2**18  # Per chunk of the search for distinct rows.


class DatasetStatistics(BaseModel):
    """What is known of a dataset before a fit. The field names are stored JSON keys."""

    n_samples: int
    sample_shape: tuple[int, ...]
    n_distinct: int  # Saturates at MAX_CLUSTERS.
    n_bytes: int
    column_types: list[ColumnType] = ["numeric"]  # The distinct types.

    @property
    def is_image(self) -> bool:
        return len(self.sample_shape) > 1

    @property
    def n_features(self) -> int:
        return prod(self.sample_shape)


def compute_statistics(samples: Samples) -> DatasetStatistics:
    """Measure a dataset, in milliseconds unless nearly all rows are copies.

    Parameters
    ----------
    samples : Samples of shape (n_samples, ...)
        Input samples, one per row.

    Returns
    -------
    DatasetStatistics
        Shape, size and distinct row count.
    """
    values, n_samples = get_values(samples), samples.shape[0]
    chunk_size = max(1, _HASHED_VALUES * n_samples // max(1, int(values.size)))
    row_hashes: set[int] = set()
    for start in range(0, n_samples, chunk_size):
        row_hashes.update(hash_rows(values[start : start + chunk_size]).tolist())
        if len(row_hashes) >= MAX_CLUSTERS:
            break
    return DatasetStatistics(
        n_samples=samples.shape[0],
        sample_shape=samples.shape[1:],
        n_distinct=min(len(row_hashes), MAX_CLUSTERS),
        n_bytes=(values if isinstance(values, np.ndarray) else values.data).nbytes,
        column_types=list_column_types(samples),
    )


def compute_landmark_limit(n_samples: int, n_stored_values: int) -> int:
    """Return the maximum number of landmarks, which is lower for very wide data."""
    max_rows = _MAX_LANDMARK_VALUES * n_samples // max(1, n_stored_values)
    return min(_MAX_LANDMARKS, max(_MIN_LANDMARKS, max_rows))


def estimate_memory(statistics: DatasetStatistics, params: Params) -> int:
    """Estimate the peak memory of a fit on its device, excluding the mapped input.

    Parameters
    ----------
    statistics : DatasetStatistics
        Shape and distinct row count of the data.
    params : Params
        Parameters as the user gave them.

    Returns
    -------
    int
        Bytes.
    """
    config = build_config(params, is_image=statistics.is_image)
    search, n_clusters = config.search, config.search.min_clusters
    width = min(statistics.n_features, 100) if search.width == "auto" else search.width
    sample_elements = width + 2 * n_clusters
    if config.training.full_batch:  # Full-batch training holds every input and its latent code.
        sample_elements += min(statistics.n_features, CONV_SIDE**2) + 3 * width
    form_elements = 3 * n_clusters * width**2 if search.affinity == "quadratic" else 0
    n, d = statistics.n_samples, statistics.n_features
    is_sparse = statistics.n_bytes < n * d
    n_landmarks = min(n, compute_landmark_limit(n, statistics.n_bytes // 4 if is_sparse else n * d))
    is_encoded = is_sparse or (statistics.is_image and config.features.encoder != "none")
    is_encoded |= statistics.column_types != ["numeric"]
    # A landmark is held as stored and four times in float32, while its views are built.
    landmark_bytes = statistics.n_bytes // n + 16 * (_ENCODED_WIDTH if is_encoded else d)
    factor_bytes = 4 * (n * sample_elements + form_elements)
    return factor_bytes + n_landmarks * landmark_bytes + _WORKSPACE_BYTES


def validate_width(width: int, max_width: int, limited_by: str, name: str = "width") -> None:
    """Raise `InputError` if a factor width exceeds a limit.

    Parameters
    ----------
    width : int
        Factor width m.
    max_width : int
        Largest valid width.
    limited_by : str
        What sets the limit, for the message.
    name : str
        Parameter that the error names.
    """
    if width > max_width:
        message = f"width={width} exceeds the maximum of {max_width} for {limited_by}."
        raise make_parameter_error(name, message)


def _validate_features(statistics: DatasetStatistics, config: FeatureConfig) -> None:
    """Raise `InputError` if the encoder or the scaling needs another kind of data."""
    encoder, has_text = config.encoder, "text" in statistics.column_types
    encodes_text = has_text and encoder in TEXT_ENCODERS
    if encoder in IMAGE_ENCODERS and not (statistics.is_image or encodes_text):
        required = "images or a text column" if encoder in TEXT_ENCODERS else "images"
        message = f"encoder={encoder} needs {required}, but the samples are rows of "
        message += f"{statistics.n_features} values. Set an image shape, or use mlp or none."
        raise make_parameter_error("encoder", message)
    if encoder == "tfidf" and not has_text:
        message = "encoder=tfidf needs a text column. Declare one with column_types."
        raise make_parameter_error("encoder", message)
    if config.scaling == "counts" and statistics.column_types != ["numeric"]:
        types = ", ".join(statistics.column_types)
        message = f"scaling=counts needs numeric columns only, but the column types are {types}."
        raise make_parameter_error("scaling", message)


def validate_params(statistics: DatasetStatistics, params: Params) -> None:
    """Raise `InputError` if the parameters cannot work on the data.

    Parameters
    ----------
    statistics : DatasetStatistics
        Shape and distinct row count of the data.
    params : Params
        Parameters as the user gave them.
    """
    k, width, n, d = params.n_clusters, params.width, statistics.n_samples, statistics.n_features
    if k != "auto" and k > statistics.n_distinct:
        message = f"n_clusters={k} is more than the data can hold: "
        message += f"of its {n} samples, {statistics.n_distinct} are distinct."
        raise InputError("too_many_clusters", message, "n_clusters")
    config = build_config(params, is_image=statistics.is_image)
    encoder, search = config.features.encoder, config.search
    _validate_features(statistics, config.features)
    if isinstance(width, int) and search.affinity != "sharpened":
        if width < search.min_clusters:
            raise make_parameter_error("width", f"width={width} must be at least n_clusters={k}.")
        if width != k:
            validate_width(width, n - 1, f"{n} samples")
        is_linear = encoder == "none" and search.geometry != "affine"
        is_linear &= statistics.column_types == ["numeric"]
        if is_linear and search.affinity == "quadratic" and d >= search.min_clusters:
            validate_width(width, d, f"{d} features")
    if search.solver == "direct" and search.width != "auto":
        validate_width(search.width, MAX_DIRECT_WIDTH, "solver=direct", "solver")
