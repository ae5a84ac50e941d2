"""Tables with a sample in each column and a feature in each row, as with genes."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from loomsc_core.errors import InputError
from loomsc_core.readers.columns.loading import load_columns
from loomsc_core.readers.columns.roles import assign_roles
from loomsc_core.readers.columns.types import encode_column
from loomsc_core.readers.columns.values import ColumnValues, Conventions
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.messages import format_value
from loomsc_core.readers.tables import names
from loomsc_core.readers.tables.table import Columns, Selection, Table
from loomsc_core.samples import Array


def is_transposed(context: ReadContext, columns: Columns) -> bool:
    """Whether the option says so, or the training table was and these columns are not features."""
    layout = context.reference_layout
    if context.options.transpose is not None or not (layout and layout.transposed):
        return bool(context.options.transpose)
    if layout.columns and columns.names:
        return layout.columns[0] not in columns.names
    return layout.header is not None and columns.kinds.count("number") != layout.sample_shape[0]


def read_transposed(
    context: ReadContext, table: Table
) -> tuple[Array, list[str] | None, None, list[str] | None]:
    """Read a table whose columns of numbers are samples.

    The options `columns`, `ignore_columns` and `id_column` apply to the file's columns, and are
    then cleared. `label_column` and `column_types` name features, that is, rows.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    table : Table
        The table, which is consumed.

    Returns
    -------
    tuple
        The values, ids, labels and feature names, as `assemble_array` takes them.
    """
    columns = table.columns
    options = context.options.model_copy(update={"label_column": None, "column_types": None})
    roles = assign_roles(replace(context, options=options, reference_layout=None), columns)
    for position in roles.features:
        is_index = position in columns.index_positions or names.suggests_id(roles.names[position])
        if is_index or columns.kinds[position] in ("text", "date"):
            roles.exclude(position, "text" if options.id_column else "id")
    roles.drop_excluded()
    name_positions = [] if roles.id is None else [roles.id]
    loaded = load_columns(context, table, Selection(roles.features, name_positions))
    for position in sorted(loaded.cells.keys() - {roles.id}):  # Raises for its first invalid cell.
        name, cells = roles.names[position], loaded.cells[position]
        conventions = Conventions(context.reading.decimal or ".")
        column = ColumnValues(name, cells, loaded.row_numbers, table.row_noun, conventions)
        encode_column(column, "numeric")
    for position, index in loaded.indices.items():
        if columns.kinds[position] == "empty" and np.isnan(loaded.matrix[:, index]).all():
            roles.exclude(position, "empty")
    roles.drop_excluded()
    if not roles.features:
        raise InputError("no_samples", "With transpose, each sample must be a column of numbers.")
    skipped = (
        p for p, reason in roles.excluded.items() if reason in ("id", "text") and p != roles.id
    )
    message = "Not used as samples, since they hold text: {}."
    context.warn("columns_set_aside", message, (format_value(roles.names[p]) for p in skipped))
    for option in ("columns", "ignore_columns", "id_column"):
        context.override_option(option, None)
    context.reading.transposed = True
    values = loaded.matrix.T
    if len(roles.features) < len(values):
        values = values[[loaded.indices[position] for position in roles.features]]
    context.check_shape(values.shape)
    ids = [roles.names[position] for position in roles.features] if columns.names else None
    if roles.id is None:
        return values, ids, None, None
    return values, ids, None, loaded.cells[roles.id].cast(pa.large_string()).to_pylist()
