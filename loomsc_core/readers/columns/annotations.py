"""Convert a column or an array to sample ids or class codes."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from loomsc_core.readers.columns.types import encode_column
from loomsc_core.readers.columns.values import ColumnValues
from loomsc_core.readers.dataset import to_id_array
from loomsc_core.readers.tables.cells import Cell, to_number, to_raw_text
from loomsc_core.samples import Array


def convert_ids(cells: pa.Array | pa.ChunkedArray) -> Array:
    """Return a column's cells as strings, spelled as in the file."""
    if pa.types.is_floating(cells.type):
        return to_id_array(list(map(to_raw_text, cells.to_pylist())))
    return to_id_array(cells.cast(pa.large_string()).fill_null("").to_pylist())


def encode_labels(labels: Sequence[Cell] | ColumnValues) -> Array | None:
    """Number the classes as categories, but numbers first and by value; -1 for a missing label."""
    if not isinstance(labels, ColumnValues):
        cells = pa.array(map(to_raw_text, labels), pa.large_string())
        labels = ColumnValues("label", cells, np.arange(len(cells)))
    indices, dictionary = encode_column(labels, "categorical")
    if dictionary is None or not len(dictionary):
        return None

    def get_sort_key(text: str) -> tuple[float, str]:
        number = to_number(text, ".")
        if number is None or number != number:
            return np.inf, text
        return number, text if abs(number) > 2**53 else ""

    keys = list(map(get_sort_key, dictionary.tolist()))
    codes = {key: code for code, key in enumerate(sorted(set(keys)))}
    lookup = np.array([*map(codes.__getitem__, keys), -1], np.int64)
    return np.asarray(lookup[np.nan_to_num(indices, nan=-1).astype(np.intp)])
