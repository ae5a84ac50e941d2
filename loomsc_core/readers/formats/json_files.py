"""JSON and JSON Lines: nested arrays, records, and the layouts that pandas writes."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, TextIO

import numpy as np

from loomsc_core.errors import InputError
from loomsc_core.readers.assembly import assemble_table
from loomsc_core.readers.catalog import read_catalog, wrap_array
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.errors import make_ambiguity_error, make_key_error, make_no_samples_error
from loomsc_core.readers.messages import format_value
from loomsc_core.readers.schema import MAX_NAME_LENGTH
from loomsc_core.readers.tables import names
from loomsc_core.readers.tables.cells import to_raw_text
from loomsc_core.readers.tables.grid import make_grid_table
from loomsc_core.readers.tables.records import Record, flatten_cells, make_record_table

_MEMORY_PER_CHARACTER = 8


def read_json(context: ReadContext, file: TextIO) -> Dataset:
    """Read a JSON document or JSON Lines.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    file : TextIO
        The decoded text, which must be seekable.

    Returns
    -------
    Dataset
        The samples of a table or an array.
    """
    context.reading.format = "json"
    lines = _iter_lines(context, file)
    first, second = next(lines), next(lines, None)
    if second and _is_json(first[1]):
        context.reading.format = "jsonl"
        with context.path.open(encoding=file.encoding) as copy:
            all_items = (item for _, item in _parse_lines(_iter_lines(context, copy)))
            items = _parse_lines(chain([first, second], lines))
            return _read_items(context, items, "line", all_items)
    context.check_memory_limit(_MEMORY_PER_CHARACTER * context.path.stat().st_size)
    file.seek(0)
    return _read_document(context, _parse_json(file.read(), 1))


def _iter_lines(context: ReadContext, file: TextIO) -> Iterator[tuple[int, str]]:
    max_length = context.limits.max_loaded_bytes // _MEMORY_PER_CHARACTER + 1
    for number, line in enumerate(iter(lambda: file.readline(max_length), ""), 1):
        context.check_memory_limit(_MEMORY_PER_CHARACTER * len(line))
        if line.strip():
            yield number, line.rstrip()


def _parse_lines(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, Any]]:
    return ((number, _parse_json(line, number)) for number, line in lines)


def _is_json(line: str) -> bool:
    try:
        json.loads(line.removesuffix(","))
    except ValueError:
        return False
    return True


def _parse_json(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        excerpt = format_value(text[max(0, error.pos - 20) : error.pos + 20])
        raise InputError(
            "invalid_json",
            f"Line {first_line + error.lineno - 1:,}, character {error.colno:,}, is not valid "
            f"JSON: {error.msg}, near {excerpt}. Correct it; JSON allows no comments or "
            "trailing commas, and the file must be complete.",
        ) from error


def _read_items(
    context: ReadContext,
    items: Iterator[tuple[int, Any]],
    row_noun: str,
    all_items: Iterable[Any] = (),
) -> Dataset:
    """Read numbered samples that are all records or all lists."""
    first = next(items, None)
    if first is None:
        raise make_no_samples_error()
    item_type = dict if isinstance(first[1], dict) else list

    def iter_valid_items() -> Iterator[tuple[int, Any]]:
        for number, item in chain([first], items):
            if not isinstance(item, item_type) or not item:
                message = f"{row_noun.capitalize()} {number:,} is {format_value(json.dumps(item))}."
                rule = "Every sample must be a list of numbers, or every sample a non-empty object."
                raise InputError("ragged_row", f"{message} {rule}")
            yield number, item

    if item_type is dict:
        records = (item for item in all_items if isinstance(item, dict))
        table = make_record_table(context, iter_valid_items(), row_noun, records)
        return assemble_table(context, table)
    if context.options.header is None and not any(isinstance(cell, str) for cell in first[1]):
        context.override_option("header", False)
    rows = ((number, _replace_nulls(flatten_cells(item))) for number, item in iter_valid_items())
    return assemble_table(context, make_grid_table(context, rows, row_noun))


def _replace_nulls(cells: list[Any]) -> list[Any]:
    """Replace None by NaN, so that a row of nulls is a sample and not a blank row."""
    return [np.nan if cell is None else cell for cell in cells]


def _to_numeric_array(value: list[Any]) -> Any:
    """Return the list as an array if it is rectangular and numeric, else None."""
    try:
        array = np.array(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "buif" else None


def _read_document(context: ReadContext, document: Any) -> Dataset:
    if isinstance(document, dict):
        return _read_object(context, document)
    if not isinstance(document, list):
        raise make_no_samples_error()
    if document and isinstance(document[0], str):
        return _read_texts(context, document)
    if (array := _to_numeric_array(document)) is not None:
        return read_catalog(context, [wrap_array("", array)])
    return _read_items(context, enumerate(document, 1), "record", document)


def _read_texts(context: ReadContext, texts: list[Any]) -> Dataset:
    """Read a list of strings as one text column, which has the training column's name if any."""
    name = (context.get_reference("columns") or ["text"])[0]
    table = make_record_table(context, enumerate(({name: text} for text in texts), 1), "record")
    table.columns.types[0] = "text"
    return assemble_table(context, table)


def _read_object(context: ReadContext, document: dict[str, Any]) -> Dataset:
    lists = {name: value for name, value in document.items() if isinstance(value, list) and value}
    if {"columns", "data"} <= lists.keys():  # pandas' orient="split".
        return _read_document(context, _convert_split_orient(document))
    nested = [name for name, value in lists.items() if isinstance(value[0], list | dict)]
    if len(document) == len(lists) == 1 and isinstance(next(iter(lists.values()))[0], str):
        ((name, texts),) = lists.items()
        if context.reference_layout or names.is_samples_name(name):
            return _read_texts(context, texts)
    if not nested:
        return _read_items(context, enumerate(_convert_to_records(context, document), 1), "record")
    arrays = {name: _to_numeric_array(value) for name, value in lists.items()}
    if all(arrays[name] is not None for name in nested):
        for name in [name for name, array in arrays.items() if array is None]:
            arrays[name] = np.array(list(map(to_raw_text, lists[name])), object)
        return read_catalog(context, [wrap_array(name, array) for name, array in arrays.items()])
    key = context.options.key
    if key and key not in nested:
        raise make_key_error(key, nested)
    candidates = [key] if key else list(filter(names.is_samples_name, nested)) or nested
    if len(candidates) > 1:
        raise make_ambiguity_error("lists", map(format_value, candidates))
    context.reading.key = candidates[0][:MAX_NAME_LENGTH]
    samples = lists[candidates[0]]
    if isinstance(samples[0], dict):
        return _read_document(context, samples)
    aligned_lists = {name: value for name, value in lists.items() if len(value) == len(samples)}
    return _read_items(context, enumerate(_convert_to_records(context, aligned_lists), 1), "record")


def _convert_split_orient(document: dict[str, Any]) -> list[list[Any]] | list[Record]:
    column_names, rows = list(map(str, document["columns"])), document["data"]
    if any(len(row) != len(column_names) for row in rows):
        return [column_names, *rows]  # The grid reader reports the ragged row.
    records = [dict(zip(column_names, row, strict=True)) for row in rows]
    if "index" not in document:
        return records
    return [{names.INDEX_NAME: i} | row for i, row in zip(document["index"], records, strict=True)]


def _convert_to_records(context: ReadContext, document: dict[str, Any]) -> list[Record]:
    """Convert an object of columns, an object of samples by id, or a single record."""
    values = list(document.values())
    if values and all(isinstance(value, dict) for value in values):
        inner_keys = list(dict.fromkeys(chain.from_iterable(values)))
        if all(map(str.isdecimal, inner_keys)) or _are_columns(document, len(inner_keys)):
            return [
                {names.INDEX_NAME: row} | {name: cells.get(row) for name, cells in document.items()}
                for row in inner_keys
            ]
        return [{names.INDEX_NAME: name} | record for name, record in document.items()]
    if not values or not all(isinstance(value, list) for value in values):
        return [document]
    for name, cells in document.items():
        if len(cells) != len(values[0]):
            raise InputError(
                "ragged_row",
                f"The list {format_value(name)} has {len(cells):,} values where the first has "
                f"{len(values[0]):,}. Give every list the same length.",
            )
    layout = context.reference_layout
    if layout and layout.columns:
        are_columns = layout.columns[0].partition("[")[0] in document
    else:
        are_columns = _are_columns(document, len(values[0]))
    if not layout and not any(map(names.suggests_label, document)):
        context.warn(
            "layout_guessed",
            f"Each of the file's {len(document):,} lists was read as a "
            f"{'column' if are_columns else 'sample'}. If that is wrong, send a list of samples.",
        )
    if are_columns:
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return [{"id": name, "vector": cells} for name, cells in document.items()]


def _are_columns(document: dict[str, Any], length: int) -> bool:
    """Whether an object's entries are columns, assuming more samples than columns."""
    is_named = any(names.suggests_label(name) or names.is_id_name(name) for name in document)
    return is_named or (len(document) <= length and not all(map(str.isdecimal, document)))
