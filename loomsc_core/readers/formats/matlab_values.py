"""MATLAB's cell arrays, tables, strings and categoricals, which all file versions share.

Objects are stored in a subsystem: a cell array whose first cell indexes the others.
"""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import batched, pairwise
from math import prod
from typing import Any

import numpy as np

from loomsc_core.readers.catalog import Entry, wrap_array, wrap_table
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.errors import make_format_error, make_no_samples_error
from loomsc_core.readers.messages import format_value
from loomsc_core.readers.tables.cells import Cell
from loomsc_core.readers.tables.grid import make_grid_table
from loomsc_core.readers.tables.records import make_record_table
from loomsc_core.readers.tables.table import Table, make_unique_names
from loomsc_core.samples import Array

_OBJECT_MARKER = 0xDD000000  # The first word of a reference to an object.
_MISSING_STRING = 2**64 - 1
_MAX_VIEWS = 10  # A cell array with more matrices of one shape holds a sample in each.

type _Block = list[tuple[int, ...]]  # Each property's name index, storage kind and cell index.


@dataclass
class MatlabDecoder:
    """Converts the variables of one file to catalog entries."""

    context: ReadContext
    load_subsystem_cell: Callable[[int], Any]

    def iter_entries(self, name: str, value: Any) -> Iterator[Entry]:
        """Yield the arrays and tables in a variable, named by their paths."""
        if not hasattr(value, "dtype") or "function_handle" in (value.dtype.names or ()):
            return
        if instance := self._load_object(value):
            texts = self._to_array(value)
            yield self._make_table(name, *instance) if texts is None else wrap_array(name, texts)
        elif value.dtype.names:  # A struct. In an array of structs, each field is a cell array.
            for field in value.dtype.names:
                content = value[field].item() if value.size == 1 else np.asarray(value[field])
                yield from self.iter_entries(f"{name}/{field}", content)
        elif value.dtype.hasobject:
            yield from self._iter_cell_entries(name, value)
        else:  # The rows of a char matrix are padded with spaces.
            yield wrap_array(name, np.strings.rstrip(value) if value.dtype.kind == "U" else value)

    def _iter_cell_entries(self, name: str, array: Array) -> Iterator[Entry]:
        items = [np.empty(0) if item is None else item for item in array.ravel("F")]
        items = [item if (texts := self._to_array(item)) is None else texts for item in items]
        is_dense = all(isinstance(item, np.ndarray) and not item.dtype.names for item in items)
        is_numeric = is_dense and all(item.dtype.kind in "buif" for item in items)
        is_stackable = is_numeric and len({item.shape for item in items}) == 1
        if is_dense and all(item.size <= 1 for item in items):
            cells = np.array(list(map(_to_cell, items)), object).reshape(array.shape, order="F")
            if is_numeric or cells.ndim != 2 or min(cells.shape) <= 1:
                yield wrap_array(name, cells.astype(np.float64) if is_numeric else cells)
            else:
                load = partial(make_grid_table, self.context, enumerate(cells.tolist(), 1), "row")
                yield wrap_table(name, cells.shape, load)
        elif is_stackable and len(items) > (1 if 1 in items[0].shape else _MAX_VIEWS):
            entry = wrap_array(name, np.stack([item.squeeze() for item in items]))
            yield replace(entry, has_samples_first=True)
        else:
            for number, item in enumerate(items, 1):
                yield from self.iter_entries(f"{name}{{{number}}}", item)

    def _make_table(self, name: str, class_name: str, properties: dict[str, Any]) -> Entry:
        is_table = class_name == "table"
        n_rows, width = (int(np.sum(properties.get(key, 0))) for key in ("nrows", "nvars"))

        def load() -> Table:
            if not is_table:
                raise make_format_error(f"a MATLAB {format_value(class_name)}. Save it as a table")
            self.context.check_shape((n_rows,))
            if not n_rows * width:
                raise make_no_samples_error()
            variables = list(zip(properties["varnames"].flat, properties["data"].flat, strict=True))
            if np.size(properties.get("rownames", ())):
                variables.insert(0, ("", properties["rownames"]))
            names, columns = [], []
            for variable_name, value in variables:
                array = self._to_array(value)
                if array is None or not array.size:  # Such as datetime, which is excluded as empty.
                    array = np.full(n_rows, np.nan)
                for number, column in enumerate(array.reshape(n_rows, -1).T, 1):
                    suffix = f"_{number}" if array.size > n_rows else ""  # As in writetable.
                    names.append(f"{_to_cell(variable_name)}{suffix}")
                    columns.append(list(map(_to_cell, column.tolist())))
            names = make_unique_names(names)
            records = (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
            return make_record_table(self.context, enumerate(records, 1), "row")

        entry = wrap_table(name, (n_rows, width), load)
        return entry if is_table else replace(entry, shape=(1, 1), dtype=np.dtype(object))

    def _to_array(self, value: Any) -> Any:
        """Return a string or categorical array as text, None for other objects, else `value`."""
        match self._load_object(value):
            case None:
                return value
            case "string", {"any": words}:
                return _unpack_strings(words.ravel())
            case "categorical", {"categoryNames": names, "codes": codes}:
                return np.array(["", *map(_to_cell, names.flat)], object)[codes.astype(np.intp)]
        return None

    def _load_object(self, value: Any) -> tuple[str, dict[str, Any]] | None:
        """Return the class name and properties of the object that `value` refers to, if any."""
        if value.dtype.names and value.dtype.names[-1] in ("arr", "_ObjectMetadata"):
            value = np.asarray(value.item()[-1])
        if not (value.dtype == np.uint32 and value.size > 5 and value.flat[0] == _OBJECT_MARKER):
            return None
        object_id, class_id = value.ravel()[-2:].tolist()
        names, classes, objects, saved_blocks, plain_blocks = self._index
        saved_index, plain_index = objects[6 * object_id + 3 : 6 * object_id + 5]
        block = saved_blocks[saved_index] if saved_index else plain_blocks[plain_index]
        indices = {names[name]: index + 2 for name, storage, index in block if storage == 1}
        properties = {name: self.load_subsystem_cell(index) for name, index in indices.items()}
        return names[classes[4 * class_id + 1]], properties

    @cached_property
    def _index(self) -> tuple[list[str], list[int], list[int], list[_Block], list[_Block]]:
        metadata = self.load_subsystem_cell(0).tobytes()
        words = np.frombuffer(metadata, np.uint32, len(metadata) // 4).tolist()
        names = ["", *metadata[40 : words[2]].decode().split("\0")]
        classes, saved, objects, plain = (words[i // 4 : j // 4] for i, j in pairwise(words[2:7]))
        return names, classes, objects, _split_blocks(saved), _split_blocks(plain)


def _to_cell(value: Any) -> Cell:
    if not isinstance(value, np.ndarray):
        return str(value) if isinstance(value, tuple) else value  # A tuple is a struct.
    if value.size == 1:
        return _to_cell(value.item())
    return str(value.tolist()) if value.size else None


def _split_blocks(words: list[int]) -> list[_Block]:
    blocks, start = [], 0
    while start < len(words):
        end = start + 1 + 3 * words[start]
        blocks.append(list(batched(words[start + 1 : end], 3)))
        start = end + end % 2  # Blocks are padded to 8 bytes.
    return blocks


def _unpack_strings(words: Array) -> Array:
    """`words` holds a version, the rank, the shape, each string's length, and UTF-16 text."""
    start = 2 + int(words[1])
    shape = words[2:start].tolist()
    end = start + prod(shape)
    sizes = [0 if length == _MISSING_STRING else 2 * length for length in words[start:end].tolist()]
    stream = io.BytesIO(words[end:].tobytes())
    texts = [stream.read(size).decode("utf-16-le") for size in sizes]
    return np.array(texts, object).reshape(shape, order="F")
