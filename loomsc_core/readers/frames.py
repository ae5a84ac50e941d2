"""Convert data frames, records and lists of strings to samples, as files are converted."""

from collections.abc import Mapping, Sequence, Sized
from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from loomsc_core.errors import InputError
from loomsc_core.readers.columns.inference import find_row_numbers
from loomsc_core.readers.columns.typer import set_name_hint
from loomsc_core.readers.columns.types import encode_column, infer_type
from loomsc_core.readers.columns.types.categorical import LITERAL_TOKENS
from loomsc_core.readers.columns.types.identifier import may_be_text
from loomsc_core.readers.columns.values import ColumnValues, Conventions, Encoding
from loomsc_core.readers.errors import make_ambiguity_error
from loomsc_core.readers.messages import format_cell, format_values
from loomsc_core.readers.tables import arrow, names
from loomsc_core.readers.tables.cells import to_raw_text
from loomsc_core.readers.tables.records import flatten_record
from loomsc_core.samples import Array, ColumnSchema, Samples, TypedTable

_TEXT_COLUMN = "text"  # The name of the column that a list of strings becomes.

type _Features = dict[ColumnSchema, Encoding]


def is_frame(data: object) -> bool:
    """Whether `data` is a pandas, Polars or Arrow table, or a sequence of strings or records."""
    return nw.dependencies.is_into_dataframe(data) or _get_item_type(data) is not None


def _get_item_type(data: Any) -> type | None:
    is_vector = isinstance(data, np.ndarray) and data.ndim == 1 and data.dtype.kind in "OUT"
    if not (is_vector or isinstance(data, list | tuple) or nw.dependencies.is_into_series(data)):
        return None
    first = next((item for item in _iterate_items(data) if isinstance(item, Sized)), None)
    return str if isinstance(first, str) else Mapping if isinstance(first, Mapping) else None


def _iterate_items(data: Any) -> Any:
    if not nw.dependencies.is_into_series(data):
        return data
    return _convert_series(nw.from_native(data, series_only=True)).to_pylist()


def convert_frame(
    data: Any, like: Sequence[ColumnSchema] | None = None
) -> tuple[Samples, list[str] | None]:
    """Convert a value that `is_frame` accepts to samples.

    Identifier columns are dropped, and no column is taken as ground truth. As in a file, a column
    of vectors supplies the features alone.

    Parameters
    ----------
    data : data frame, or sequence of strings or records
        One sample in each row or item.
    like : sequence of ColumnSchema, optional
        The training features, which are taken by name and converted to their types.

    Returns
    -------
    samples : Samples
        A float array of shape (n_samples, n_features) if all features are numeric, and otherwise a
        `TypedTable`.
    feature_names : list of str or None
        None for a sequence of strings, and for a frame whose column names are not strings.

    Raises
    ------
    InputError
        If a column of `like` is absent, a cell is invalid, or there is no sample or feature.
    """
    item_type = None if nw.dependencies.is_into_dataframe(data) else _get_item_type(data)
    if item_type is str:
        like = like or [ColumnSchema(name=_TEXT_COLUMN, type="text")]
        columns, has_names = {like[0].name: _convert_cells(list(_iterate_items(data)))}, False
    elif item_type is Mapping:
        columns, has_names = _convert_records(_iterate_items(data)), True
    else:
        frame = _open_frame(data)
        has_names = all(isinstance(name, str) for name in frame.columns)
        if numeric := _convert_numeric_frame(frame, like):
            return numeric[0], numeric[1] if has_names else None
        columns = {str(s.name): _convert_series(s) for s in frame.iter_columns()}
    features = _match_features(columns, like) if like else _infer_features(columns)
    if not features:
        message = f"No column is left to cluster: {format_values(columns)} are ids or empty."
        raise InputError("no_features", message)
    values = np.stack([encoding.numbers for encoding in features.values()], axis=1)
    feature_names = [schema.name for schema in features]
    _check_finite(values, feature_names)
    if all(schema.type == "numeric" for schema in features):
        return values, feature_names if has_names else None
    dictionaries = {s.name: e.dictionary for s, e in features.items() if e.dictionary is not None}
    return TypedTable(values, tuple(features), dictionaries), feature_names if has_names else None


def _open_frame(data: Any) -> nw.DataFrame[Any]:
    try:
        frame: nw.DataFrame[Any] = nw.from_native(data, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError("duplicate_column", "The table's column names must differ.") from error
    if not len(frame):
        raise InputError("no_samples", "The table has no rows.")
    return frame


def _convert_cells(cells: list[Any]) -> pa.Array:
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        return pa.array(cells, from_pandas=True)
    return pa.array(map(to_raw_text, cells), pa.large_string())  # They have several types.


def _convert_series(series: Any) -> pa.Array:
    with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
        array = series.to_arrow()
        if not isinstance(array.type, pa.ExtensionType):  # Such as a pandas period or interval.
            return array
    return _convert_cells(series.to_list())


def _convert_records(records: Any) -> dict[str, pa.Array]:
    if not all(isinstance(record, Mapping) for record in records):
        raise InputError("ragged_row", "Every sample must be a mapping if the first is one.")
    rows = [flatten_record({str(key): value for key, value in row.items()}) for row in records]
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: _convert_cells([row.get(key) for row in rows]) for key in keys}


def _check_finite(values: Array, feature_names: list[str]) -> None:
    if (is_infinite := np.isinf(values)).any():
        row, feature = divmod(int(is_infinite.argmax()), values.shape[1])
        location = format_cell("row", row, feature_names[feature])
        raise InputError("infinite_value", f"{location} is infinite. Correct or remove it.")


def _convert_numeric_frame(
    frame: nw.DataFrame[Any], like: Sequence[ColumnSchema] | None
) -> tuple[Array, list[str]] | None:
    """Return the values and names if no column needs more than its dtype to be numeric."""
    feature_names = list(map(str, frame.columns))
    if like:
        if [(s.name, s.type) for s in like] != [(name, "numeric") for name in feature_names]:
            return None
    elif any(names.suggests_type(name) or names.is_date_name(name) for name in feature_names):
        return None
    if not feature_names or not all(dtype.is_numeric() for dtype in frame.schema.dtypes()):
        return None
    values = frame.to_numpy()
    if values.dtype.kind not in "fiu":
        return None
    values = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
    if not like:
        findings = find_row_numbers(values, list(range(len(feature_names))), len(feature_names))
        if any(findings.values()) or np.isnan(values[:, np.isnan(values[0])]).all(axis=0).any():
            return None
    _check_finite(values, feature_names)
    return values, feature_names


def _wrap_column(name: str, cells: pa.Array) -> ColumnValues:
    # A frame has nulls of its own, so NA is a category there.
    conventions = Conventions(literal_tokens=LITERAL_TOKENS)
    return ColumnValues(name, arrow.to_scalars(cells), np.arange(len(cells)), "row", conventions)


def _convert_numbers(cells: pa.Array) -> Array | None:
    is_numeric = pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)
    return np.asarray(cells.cast(pa.float64(), safe=False)) if is_numeric else None


def _expand_vectors(columns: dict[str, pa.Array]) -> dict[str, dict[str, Array]]:
    """Return, for each column of vectors, its elements under the names that files give them."""
    vectors = {}
    for name, cells in columns.items():
        if pa.types.is_nested(cells.type) and (length := arrow.get_vector_length(cells)):
            matrix = arrow.to_vectors(name, length, cells, np.arange(len(cells)))
            vectors[name] = {f"{name}[{index}]": row for index, row in enumerate(matrix.T)}
    return vectors


def _infer_features(columns: dict[str, pa.Array]) -> _Features:
    if vectors := _expand_vectors(columns):
        if len(vectors) > 1:
            raise make_ambiguity_error("columns of vectors", vectors, "the frame's own selection")
        (elements,) = vectors.values()
        return {ColumnSchema(name=n, type="numeric"): Encoding(v) for n, v in elements.items()}
    features: _Features = {}
    words = []
    for position, (name, cells) in enumerate(columns.items()):
        numbers = _convert_numbers(cells)
        if numbers is not None and not (names.suggests_type(name) or names.is_date_name(name)):
            if not np.isnan(numbers).all():
                features[ColumnSchema(name=name, type="numeric")] = Encoding(numbers)
            continue
        column = _wrap_column(name, cells)
        column.is_first = not features
        set_name_hint(column, position, len(columns))
        column_type = infer_type(column, arrow.get_declared_type(cells.type))
        if column_type != "identifier" and column.present_count:
            encoding = encode_column(column, column_type)  # Detects the date order.
            date_order = column.conventions.date_order if column_type == "datetime" else None
            features[ColumnSchema(name=name, type=column_type, date_order=date_order)] = encoding
        elif column_type == "identifier" and may_be_text(column):
            words.append(column)
    if not features:
        return {ColumnSchema(name=c.name, type="text"): encode_column(c, "text") for c in words}
    if numeric := [schema for schema in features if schema.type == "numeric"]:
        matrix = np.stack([features[schema].numbers for schema in numeric]).T
        findings = find_row_numbers(matrix, list(range(len(numeric))), len(features))
        for index in filter(findings.get, findings):
            del features[numeric[index]]
    return features


def _match_features(columns: dict[str, pa.Array], like: Sequence[ColumnSchema]) -> _Features:
    available: dict[str, Any] = dict(columns)
    if any(schema.name not in columns for schema in like):
        for elements in _expand_vectors(columns).values():
            available |= elements
        available = {names.normalize_name(key): v for key, v in available.items()} | available
    keys = [s.name if s.name in available else names.normalize_name(s.name) for s in like]
    if absent := [s.name for s, key in zip(like, keys, strict=True) if key not in available]:
        message = f"The data lacks columns that the model was fitted on: {format_values(absent)}."
        raise InputError("missing_column", f"{message} Add them, or rename yours to match.")
    features: _Features = {}
    for schema, cells in zip(like, map(available.__getitem__, keys), strict=True):
        numbers = cells if isinstance(cells, np.ndarray) else _convert_numbers(cells)
        if schema.type == "numeric" and numbers is not None:
            features[schema] = Encoding(numbers)
        else:
            column = _wrap_column(schema.name, cells)
            column.is_for_prediction, column.conventions.date_order = True, schema.date_order
            features[schema] = encode_column(column, schema.type)
    return features
