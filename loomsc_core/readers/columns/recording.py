"""Describe the columns of a dataset in its reading, layout and source table."""

from loomsc_core.readers.columns.roles import Roles
from loomsc_core.readers.columns.typer import ColumnTyper
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.messages import format_value
from loomsc_core.readers.schema import MAX_LISTED, MAX_NAME_LENGTH, MAX_TYPED, SetAside
from loomsc_core.readers.source import SourceColumns, build_source
from loomsc_core.readers.tables.table import Columns
from loomsc_core.samples import TypedTable

_REASON_DESCRIPTIONS = {
    "id": "ids",
    "label": "labels",
    "row_numbers": "row numbers",
    "date": "dates",
    "text": "text",
    "empty": "empty",
    "metadata": "beside the vectors",
}


def record_roles(context: ReadContext, dataset: Dataset, roles: Roles, columns: Columns) -> None:
    """Store each column's role in the dataset's reading and layout, and warn of exclusions."""
    reading, layout, names = dataset.reading, dataset.layout, roles.names
    is_explicit = context.options.columns or context.reference_layout
    roles.exclude_unselected("ignored" if is_explicit else "metadata")
    layout.file_width, reading.n_columns = len(names), len(roles.features)
    layout.positions = None if roles.features == list(range(len(names))) else roles.features
    layout.columns = [names[position] for position in roles.features] if columns.names else None
    layout.id_position, layout.label_position = roles.id, roles.label
    explicit_positions = []
    for option, position in (("id_column", roles.id), ("label_column", roles.label)):
        if position is not None:
            setattr(layout, option, names[position])
            setattr(reading, option, names[position][:MAX_NAME_LENGTH])
            explicit_positions += [position] if getattr(context.options, option) else []
    vector_names = {p: name for name, span in columns.vectors.items() for p in span}
    names = [vector_names.get(p, name)[:MAX_NAME_LENGTH] for p, name in enumerate(names)]
    excluded = sorted(roles.excluded.items())
    if columns.names or excluded:
        reading.columns = list(dict.fromkeys(names[p] for p in roles.features))[:MAX_LISTED]
    reasons = list({names[position]: reason for position, reason in excluded}.items())
    reading.n_set_aside = len(reasons)
    reading.set_aside = [SetAside(name=name, reason=code) for name, code in reasons[:MAX_LISTED]]
    descriptions = {
        f"{format_value(names[p])} ({_REASON_DESCRIPTIONS[reason]})": None
        for p, reason in excluded
        if reason != "ignored" and p not in explicit_positions and not context.reference_layout
        if reason != "empty" or (columns.names and columns.names[p])  # Else a trailing separator.
    }
    message = "Not used as features: {}. To change that, pass column_types or columns."
    context.warn("columns_set_aside", message, descriptions)


def record_types(typer: ColumnTyper, dataset: Dataset) -> None:
    """Store the column types in the reading and layout, and the cells that the samples lack."""
    roles, layout, columns = typer.roles, dataset.layout, typer.table.columns
    if isinstance(dataset.samples, TypedTable):
        layout.column_schemas = list(dataset.samples.columns)
        layout.columns = [schema.name for schema in layout.column_schemas]
    for position, conventions in typer.conventions.items():
        if conventions.date_order and roles.types[position] == "datetime":
            layout.date_orders[roles.names[position]] = conventions.date_order
        if conventions.literal_tokens and conventions.literal_tokens != ["none"]:
            layout.literal_tokens[roles.names[position]] = conventions.literal_tokens
    types = dict(roles.types)
    for position in (p for p, reason in roles.excluded.items() if reason == "row_numbers"):
        types[position] = "identifier"
    vector_names = {p: name for name, span in columns.vectors.items() for p in span}
    by_name = {
        vector_names.get(p, roles.names[p])[:MAX_NAME_LENGTH]: types[p] for p in sorted(types)
    }
    listed = [
        entry
        for index, entry in enumerate(by_name.items())
        if len(by_name) <= MAX_TYPED or index < MAX_LISTED or entry[1] != "numeric"
    ]
    dataset.reading.column_types = dict(listed[:MAX_TYPED])
    numeric = {p: index for index, p in enumerate(roles.features) if types[p] == "numeric"}
    positions = [
        position
        for position in sorted([*typer.loaded.indices, *typer.loaded.cells])
        if roles.excluded.get(position) != "empty" or (columns.names and columns.names[position])
    ]
    if cells := {roles.names[p]: typer.get_cells(p) for p in positions if p not in numeric}:
        source_columns: SourceColumns = {roles.names[p]: numeric.get(p) for p in positions}
        dataset.source = build_source(source_columns, cells)
