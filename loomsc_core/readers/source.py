"""The table that a stored dataset was read from, for previews and exports."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from loomsc_core.errors import InputError
from loomsc_core.readers import dataset
from loomsc_core.samples import Array, Samples, densify_rows

if TYPE_CHECKING:  # Imported on first use, since the client imports this package.
    import pyarrow as pa

_COLUMNS_KEY = b"loomsc.columns"
_MAX_EXACT_INTEGER = 2**53
_BATCH_VALUES = 2**22
_MAX_BATCH_ROWS = 2**16  # Bounds the size of a batch of text.

# In the file's order, each column's name, and its index in the samples unless it is stored.
type SourceColumns = dict[str, int | None]


def build_source(columns: SourceColumns, cells: dict[str, Any]) -> "pa.Table":
    """Return the value of `Dataset.source`, given the cells of the columns without an index."""
    import pyarrow as pa

    return pa.table(cells, metadata={_COLUMNS_KEY: json.dumps(columns)})


class SourceTable:
    """The columns of a dataset's file, with a row for each sample.

    Numeric features come from the samples. Other columns are spelled as in the file, and an empty
    cell is null. A dataset that stores no such columns has only its ids and features.
    """

    def __init__(self, get_file: Callable[[str], Path]) -> None:
        self._get_file = get_file
        content = get_file(dataset.METADATA_FILE).read_bytes()
        self._metadata = dataset.Metadata.model_validate_json(content)
        if len(self._metadata.shape) > 2:
            raise InputError("not_a_table", "The dataset holds images, which have no columns.")
        if self._metadata.has_source:
            self._stored = dataset.map_arrow(get_file(dataset.SOURCE_FILE))
        else:
            self._stored = self._rebuild_source()
        self._columns: SourceColumns = json.loads(self._stored.schema.metadata[_COLUMNS_KEY])

    @classmethod
    def open(cls, location: Path | Callable[[str], Path]) -> Self:
        """Open the source table of a stored dataset of vectors.

        Parameters
        ----------
        location : Path or Callable[[str], Path]
            The directory that `Dataset.save` wrote to, or a function that returns the path of one
            of its files and raises FileNotFoundError if there is none.

        Returns
        -------
        SourceTable
            Its files are memory-mapped.

        Raises
        ------
        InputError
            `not_a_table`, if the samples are images.
        """
        return cls(location.joinpath if isinstance(location, Path) else location)

    @property
    def column_names(self) -> list[str]:
        return list(self._columns)

    @property
    def row_count(self) -> int:
        return self._metadata.shape[0]

    def read_rows(
        self, indices: Sequence[int] | Array, columns: Sequence[str] | None = None
    ) -> list[dict[str, Any]]:
        """Read some rows.

        Parameters
        ----------
        indices : sequence of int
            Sample indices from 0, in any order.
        columns : sequence of str, optional
            Some of `column_names`; all by default.

        Returns
        -------
        list of dict
            For each index, its values by column: strings, finite numbers, booleans and None.
        """
        rows = np.asarray(indices, np.int64)
        names = self.column_names if columns is None else columns
        has_features = any(self._columns[name] is not None for name in names)
        numbers = self._read_numbers(rows) if has_features else np.empty(0)
        cells = [
            _take_cells(self._stored[name], rows) if index is None else numbers[:, index].tolist()
            for name, index in ((name, self._columns[name]) for name in names)
        ]
        values = (map(_to_json_value, row) for row in zip(*cells, strict=True))
        return [dict(zip(names, row, strict=True)) for row in values]

    def iterate_batches(self) -> "Iterator[pa.RecordBatch]":
        """Yield all rows in sample order, in batches of bounded size that share one schema.

        Yields
        ------
        pyarrow.RecordBatch
            A numeric feature is int64 if all of its values are integers.
        """
        import pyarrow as pa

        step = min(max(1, _BATCH_VALUES // len(self._columns)), _MAX_BATCH_ROWS)
        spans = [slice(i, min(i + step, self.row_count)) for i in range(0, self.row_count, step)]
        is_integer = np.ones(self._metadata.shape[1], bool)
        for span in spans:
            numbers = np.nan_to_num(self._read_numbers(np.arange(span.start, span.stop)))
            is_exact = (numbers == np.floor(numbers)) & (
                np.abs(numbers) <= float(_MAX_EXACT_INTEGER)
            )
            is_integer &= is_exact.all(axis=0)
        for span in spans:
            features = self._read_numbers(np.arange(span.start, span.stop)).T.copy()
            arrays = []
            for name, index in self._columns.items():
                if index is None:
                    arrays.append(_nullify_blanks(self._stored[name][span].combine_chunks()))
                else:
                    array = pa.array(features[index], from_pandas=True)
                    arrays.append(array.cast(pa.int64()) if is_integer[index] else array)
            yield pa.record_batch(arrays, self.column_names)

    @cached_property
    def _matrix(self) -> Samples:
        return dataset.map_matrix(self._metadata, self._get_file)

    @cached_property
    def _filled_indices(self) -> Array:
        try:
            if self._metadata.reading.n_filled:
                return dataset.map_npy(self._get_file(dataset.FILLED_FILE))
        except FileNotFoundError:  # Earlier releases did not store them.
            pass
        return np.empty(0, np.int64)

    def _read_numbers(self, rows: Array) -> Array:
        """Return dense rows of the samples, with NaN where `missing=mean` filled a value."""
        numbers, filled = densify_rows(self._matrix[rows]), self._filled_indices
        if not len(filled):
            return numbers
        indices = rows[:, None] * numbers.shape[1] + np.arange(numbers.shape[1])
        nearest = filled[np.searchsorted(filled, indices).clip(max=len(filled) - 1)]
        return np.where(nearest == indices, np.nan, numbers)

    def _rebuild_source(self) -> "pa.Table":
        layout, width = self._metadata.layout, self._metadata.shape[1]
        names = layout.columns or map(str, layout.positions or range(width))
        columns: SourceColumns = {name: index for index, name in enumerate(names)}
        try:
            ids = json.loads(self._get_file(dataset.IDS_FILE).read_bytes())
        except FileNotFoundError:
            return build_source(columns, {})
        if isinstance(ids[0], int):  # Data-row numbers, which are no column of the file.
            return build_source(columns, {})
        id_name = layout.id_column or "id"
        while id_name in columns:
            id_name = f"_{id_name}"
        return build_source({id_name: None} | columns, {id_name: ids})


def _nullify_blanks(cells: "pa.Array") -> "pa.Array":
    import pyarrow as pa
    import pyarrow.compute as pc

    is_text = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
    return pc.if_else(pc.equal(cells, ""), None, cells) if is_text else cells


def _take_cells(column: "pa.ChunkedArray", rows: Array) -> list[Any]:
    import pyarrow as pa

    cells = (column[row] for row in rows.tolist())  # `take` would concatenate the chunks.
    is_temporal = pa.types.is_temporal(column.type)
    return [(cell.cast(pa.string()) if is_temporal else cell).as_py() for cell in cells]


def _to_json_value(value: object) -> object:
    if not isinstance(value, float):
        return None if value == "" else value
    if not isfinite(value):
        return None
    return int(value) if value.is_integer() and abs(value) <= _MAX_EXACT_INTEGER else value
