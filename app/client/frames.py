"""Data frames as Parquet, which keeps their column names and types. pyarrow loads on first use."""

import re
import sys
from collections.abc import Mapping
from typing import Any

from loomsc_core.errors import InputError

_COLUMN_OPTIONS = ("label_column", "id_column", "columns", "ignore_columns")


def is_data_frame(source: Any) -> bool:
    """Whether `source` is a pandas, Polars or Arrow table with more to send than its values."""
    if _is_pandas_frame(source):
        is_unnamed = _is_default_index(source.columns) and _is_default_index(source.index)
        return not (is_unnamed and source.iloc[:1].to_numpy().dtype.kind in "biuf")
    return hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema")


def encode_parquet(frame: Any) -> memoryview:
    """Serialize a data frame as Parquet, or raise `not_a_number` if it cannot be converted."""
    import pyarrow as pa
    from pyarrow import parquet

    output = pa.BufferOutputStream()
    try:
        if _is_pandas_frame(frame):
            table = _convert_pandas_frame(frame)
        else:  # Polars' own conversion avoids view types, which older pyarrow cannot write.
            table = frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
        parquet.write_table(table, output)
    except (pa.ArrowException, ValueError, TypeError) as error:
        message = f"The data frame cannot be converted to Parquet: {error}"
        raise InputError("not_a_number", message) from error
    return memoryview(output.getvalue())


def resolve_negative_positions(frame: Any, fields: Mapping[str, object]) -> Mapping[str, object]:
    """Count negative column positions from the frame's last column: its index is sent after it."""
    if not _is_pandas_frame(frame):
        return fields
    names = [str(name) for name in frame.columns]

    def resolve(value: object) -> object:
        if isinstance(value, list | tuple):
            return [resolve(item) for item in value]
        text = str(value).strip()
        if text in names:
            return value
        if re.fullmatch(r"-[0-9]+", text) and -int(text) <= len(names):
            return names[int(text)]
        return value

    def split(name: str) -> object:
        value = fields[name]
        is_list = name.endswith("columns") and isinstance(value, str) and '["' not in value
        return str(value).split(",") if is_list else value

    return {**fields, **{name: resolve(split(name)) for name in _COLUMN_OPTIONS if name in fields}}


def _is_pandas_frame(source: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(source, pandas.DataFrame)


def _is_default_index(index: Any) -> bool:
    return index.name is None and bool(index.equals(sys.modules["pandas"].RangeIndex(len(index))))


def _convert_pandas_frame(frame: Any) -> Any:
    import pyarrow as pa

    pandas = sys.modules["pandas"]
    frame = frame.set_axis([str(name) for name in frame.columns], axis="columns")
    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pandas.SparseDtype):
            frame.isetitem(position, frame.iloc[:, position].sparse.to_dense())
        elif pandas.api.types.is_object_dtype(dtype):
            column = frame.iloc[:, position]
            try:
                pa.array(column, from_pandas=True)
            except pa.ArrowException:  # Mixed numbers and text: the server parses them as in CSV.
                frame.isetitem(position, column.astype("string"))
    return pa.Table.from_pandas(frame, preserve_index=not _is_default_index(frame.index))
