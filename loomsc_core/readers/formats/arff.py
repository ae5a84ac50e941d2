"""Weka's ARFF. Sparse rows of numbers stay sparse, and other files are typed tables."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from math import nan

import numpy as np

from loomsc_core.errors import InputError
from loomsc_core.readers.assembly import assemble_table
from loomsc_core.readers.catalog import read_catalog, to_sparse_dtype, wrap_array
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.errors import make_no_samples_error
from loomsc_core.readers.formats.arff_syntax import (
    Attribute,
    Line,
    Value,
    parse_dense_row,
    parse_sparse_row,
    read_attributes,
)
from loomsc_core.readers.formats.text import open_text
from loomsc_core.readers.messages import format_cell, format_value
from loomsc_core.readers.tables import names
from loomsc_core.readers.tables.cells import Cell, Kind
from loomsc_core.readers.tables.table import Columns, Row, Table, get_head_length, iter_batches
from loomsc_core.samples import ColumnType

_DECLARATION = re.compile(r"\s*@(relation|attribute)\s", re.IGNORECASE)
_KINDS: dict[str, Kind] = {"numeric": "number", "date": "date"}
_TYPES: dict[str, ColumnType] = {"nominal": "categorical", "date": "datetime"}
_BYTES_PER_ENTRY = 12  # A float64 value and an int32 index.


def is_arff(context: ReadContext, lines: list[str]) -> bool:
    """Whether the first line after any comments is a declaration."""
    first = next((line for line in lines if not line.lstrip().startswith("%")), "")
    return _DECLARATION.match(first) is not None


def read_arff(context: ReadContext) -> Dataset:
    """Read an ARFF file, with the types that it declares."""
    context.reading.header, context.reading.decimal = True, "."
    with open_text(context) as file:
        stripped = enumerate(map(str.strip, file), 1)
        lines = ((number, line) for number, line in stripped if line and line[0] != "%")
        attributes = read_attributes(lines)
        context.check_shape((0, len(attributes)))
        if not (head := list(islice(lines, get_head_length(len(attributes))))):
            raise make_no_samples_error()
        is_sparse = any(line.startswith("{") for _, line in head)
        if is_sparse and (annotations := _find_annotations(context, attributes)) is not None:
            return _read_sparse(context, attributes, annotations, chain(head, lines))
        return assemble_table(context, _make_table(context, attributes, head, lines))


def _convert_value(line_number: int, attribute: Attribute, value: Value) -> Cell:
    if attribute.type == "numeric":
        return _to_float(line_number, attribute, value)
    return attribute.parse_date(line_number, value) if value and attribute.type == "date" else value


def _to_float(line_number: int, attribute: Attribute, value: Value) -> float:
    try:
        return float(value) if value else nan
    except ValueError as error:
        location = format_cell("line", line_number, attribute.name)
        message = f"{location} holds {format_value(value)}, which is not a number."
        raise InputError("not_a_number", f"{message} Correct it, or write ?.") from error


def _make_table(
    context: ReadContext, attributes: list[Attribute], head: list[Line], lines: Iterator[Line]
) -> Table:
    defaults = [_convert_value(0, attribute, attribute.default) for attribute in attributes]

    def parse_row(item: Line) -> Row:
        number, line = item
        if not line.startswith("{"):
            values = parse_dense_row(number, line, len(attributes))
            return number, list(map(partial(_convert_value, number), attributes, values))
        cells = defaults.copy()
        for index, value in parse_sparse_row(number, line, len(attributes)).items():
            cells[index] = _convert_value(number, attributes[index], value)
        return number, cells

    head_rows = list(map(parse_row, head))
    columns = Columns(
        [attribute.name for attribute in attributes],
        [_KINDS.get(attribute.type, "text") for attribute in attributes],
        lambda position: [cells[position] for _, cells in head_rows],
        types={p: _TYPES[a.type] for p, a in enumerate(attributes) if a.type in _TYPES},
    )
    rows = chain(head_rows, map(parse_row, lines))
    return Table(columns, "line", partial(iter_batches, context, rows))


def _find_annotations(context: ReadContext, attributes: list[Attribute]) -> list[int] | None:
    """Return the indices of the ids and labels, or None if any other attribute is not a number."""
    options = context.options
    requested = {names.normalize_name(n) for n in (options.id_column, options.label_column) if n}
    annotations = []
    for index, attribute in enumerate(attributes):
        is_number = attribute.type == "numeric" or attribute.categories == ("0", "1")
        is_label = names.is_label_name(attribute.name)
        if is_number:  # Word counts have features named class or id.
            is_named = is_label and index == len(attributes) - 1
        else:
            is_named = is_label or names.suggests_id(attribute.name)
        if is_named or names.normalize_name(attribute.name) in requested:
            annotations.append(index)
        elif not is_number:
            return None
    is_typed = options.column_types or context.get_reference("column_schemas")
    return None if is_typed or len(annotations) == len(attributes) else annotations


def _read_sparse(
    context: ReadContext, attributes: list[Attribute], annotations: list[int], lines: Iterator[Line]
) -> Dataset:
    from scipy.sparse import csr_array

    cells: dict[int, list[Value]] = {index: [] for index in annotations}
    features = [index for index in range(len(attributes)) if index not in cells]
    positions = {index: position for position, index in enumerate(features)}
    data, indices, indptr = array("d"), array("i"), [0]
    for number, line in lines:
        if line.startswith("{"):
            values = parse_sparse_row(number, line, len(attributes))
        else:
            values = dict(enumerate(parse_dense_row(number, line, len(attributes))))
        for index, column in cells.items():
            column.append(values.pop(index, attributes[index].default))
        data.extend(_to_float(number, attributes[index], value) for index, value in values.items())
        indices.extend(map(positions.__getitem__, values))
        context.check_memory_limit(len(data) * _BYTES_PER_ENTRY)
        context.check_shape((len(indptr),))
        indptr.append(len(data))
    parts = (to_sparse_dtype(np.asarray(data)), np.asarray(indices), np.array(indptr, np.int32))
    samples = wrap_array("", csr_array(parts, shape=(len(indptr) - 1, len(features))))
    samples.is_default = samples.has_samples_first = True
    samples.load_feature_names = lambda: [attributes[index].name for index in features]
    others = (wrap_array(attributes[i].name, np.array(cells[i], object)) for i in annotations)
    return read_catalog(context, [samples, *(replace(e, is_annotation=True) for e in others)])
