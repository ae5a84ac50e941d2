"""Assign column roles and types from the options and the reference layout."""

import re
from dataclasses import dataclass, field
from math import prod

from loomsc_core.errors import InputError, suggestion
from loomsc_core.readers.arrays.shapes import make_shape_error
from loomsc_core.readers.context import ReadContext, is_disabled
from loomsc_core.readers.errors import make_ambiguity_error
from loomsc_core.readers.messages import format_value, format_values
from loomsc_core.readers.schema import Layout, Reason
from loomsc_core.readers.tables import names
from loomsc_core.readers.tables.table import Columns
from loomsc_core.samples import ColumnType

_ANNOTATIONS: tuple[Reason, ...] = ("id", "label")


@dataclass
class Roles:
    """The positions of a table's features, id and label, and the reason for each exclusion."""

    names: list[str]  # Positions as text, where the columns have no names.
    features: list[int] = field(default_factory=list)
    excluded: dict[int, Reason] = field(default_factory=dict)
    id: int | None = None
    label: int | None = None
    is_fixed: bool = False  # The features are given, so inference must not exclude any.
    types: dict[int, ColumnType] = field(default_factory=dict)  # Those that are given or inferred.

    def exclude(self, position: int | None, reason: Reason) -> None:
        if position is None:
            return
        self.excluded[position] = reason
        if reason == "label" and self.label is None:
            self.label = position
        if reason in ("id", "row_numbers") and self.id is None:
            self.id = position

    def exclude_unselected(self, reason: Reason) -> None:
        for position in set(range(len(self.names))).difference(self.features):
            self.excluded.setdefault(position, reason)

    def drop_excluded(self) -> None:
        self.features = [position for position in self.features if position not in self.excluded]


def assign_roles(context: ReadContext, columns: Columns) -> Roles:
    """Assign the roles and types that do not depend on the values in the table.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    columns : Columns
        The names and kinds of the columns.

    Returns
    -------
    Roles
        Options take precedence over the reference layout. Unless `is_fixed`, `features` lists
        every column that is not excluded.

    Raises
    ------
    InputError
        If an option or the reference layout names a column that does not exist.
    """
    options = context.options
    roles = Roles(columns.get_unique_names())
    resolver = _ColumnResolver(roles.names, columns.vectors)
    for reason in _ANNOTATIONS:
        if (name := getattr(options, f"{reason}_column")) and not is_disabled(name):
            roles.exclude(resolver.resolve(name, f"{reason}_column"), reason)
    for position in resolver.resolve_all(options.ignore_columns or (), "ignore_columns"):
        roles.excluded.setdefault(position, "ignored")
    selected, layout = None, context.reference_layout
    if options.columns:
        selected = resolver.resolve_all(options.columns, "columns")
    elif layout:
        selected = _match_layout(layout, columns, roles, resolver)
    if selected is None and columns.vectors:
        selected = _select_vector_column(context, columns, roles)
    roles.is_fixed = selected is not None
    roles.features = list(range(len(roles.names))) if selected is None else selected
    for name, column_type in (options.column_types or {}).items():
        for position in resolver.resolve_all((name,), "column_types"):
            roles.types[position] = column_type
            if column_type == "identifier" and position not in roles.excluded:
                roles.exclude(position, "id")
    roles.drop_excluded()
    if layout and layout.column_schemas:
        if not roles.is_fixed or len(roles.features) != len(layout.column_schemas):
            raise make_shape_error(context, (len(roles.features),), layout.sample_shape)
        roles.types |= {
            p: s.type for p, s in zip(roles.features, layout.column_schemas, strict=True)
        }
    elif layout and roles.is_fixed:
        roles.types |= dict.fromkeys(roles.features, "numeric")
    return roles


class _ColumnResolver:
    """Resolves the column names, positions and ranges in options to positions."""

    def __init__(self, column_names: list[str], vectors: dict[str, range]) -> None:
        self.names, self.vectors = column_names, vectors
        self.positions: dict[str, int] = {}

    def find_name(self, name: str) -> int | None:
        if not self.positions:
            self.positions = {names.normalize_name(key): p for p, key in enumerate(self.names)}
            self.positions |= {key: position for position, key in enumerate(self.names)}
        return self.positions.get(name, self.positions.get(names.normalize_name(name)))

    def resolve(self, name: str, option: str) -> int:
        if (position := self.find_name(name)) is not None:
            return position
        if re.fullmatch(r"-?[0-9]{1,9}", name) and -len(self.names) <= int(name) < len(self.names):
            return int(name) % len(self.names)
        hint = f"{suggestion(name, self.names[:2000])} The columns are {format_values(self.names)}."
        message = f"{option}: there is no column {format_value(name)}.{hint}"
        raise InputError("unknown_column", message, option)

    def resolve_all(self, references: tuple[str, ...], option: str) -> list[int]:
        positions: dict[int, None] = {}
        for name in references:
            bounds = re.fullmatch(r"([0-9]+)-([0-9]+)", name)
            if name in self.vectors:
                positions |= dict.fromkeys(self.vectors[name])
            elif bounds and self.find_name(name) is None:
                first, last = sorted(self.resolve(bound, option) for bound in bounds.groups())
                positions |= dict.fromkeys(range(first, last + 1))
            else:
                positions[self.resolve(name, option)] = None
        return list(positions)


def _match_layout(
    layout: Layout, columns: Columns, roles: Roles, resolver: _ColumnResolver
) -> list[int] | None:
    """Return the positions of the layout's features, by name or else by position, if known."""
    has_names = columns.names and not all(map(str.isdecimal, roles.names))
    if columns.names and layout.columns:
        positions = [resolver.find_name(name) for name in layout.columns]
        if None not in positions:
            for reason in _ANNOTATIONS:
                if name := getattr(layout, f"{reason}_column"):
                    roles.exclude(resolver.find_name(name), reason)
            return [position for position in positions if position is not None]
        if has_names and not all(map(str.isdecimal, layout.columns)):  # Else they are positions.
            missing = format_values(n for n in layout.columns if resolver.find_name(n) is None)
            message = f"The file lacks columns that the model was fitted on: {missing}."
            raise InputError("missing_column", f"{message} Add them, or rename yours to match.")
    if columns.vectors:
        return None
    if not has_names or layout.column_schemas:
        return _match_positions(layout, roles)
    # If a sample needs every numeric column, none of them is a label.
    for kinds in (("number",), ("number", "empty")):
        numeric = [
            position
            for position, name in enumerate(roles.names)
            if columns.kinds[position] in kinds and position not in roles.excluded
            if position not in columns.index_positions
            if not (names.is_index_name(name) or names.is_id_name(name))
        ]
        if len(numeric) == prod(layout.sample_shape):
            return numeric
    return None


def _match_positions(layout: Layout, roles: Roles) -> list[int] | None:
    """Match a headerless table that may omit the layout's label column, or its id and label."""
    width, features = len(roles.names), layout.positions or range(prod(layout.sample_shape))
    if width == len(features):
        return list(features if width == layout.file_width else range(width))
    for omitted in ((), (layout.label_position,), (layout.id_position, layout.label_position)):
        remaining = (p for p in range(layout.file_width or 0) if p not in omitted)
        new_positions = {old: new for new, old in enumerate(remaining)}
        if len(new_positions) == width:
            for reason in _ANNOTATIONS:
                roles.exclude(new_positions.get(getattr(layout, f"{reason}_position")), reason)
            return [new_positions[position] for position in features]
    return None


def _select_vector_column(context: ReadContext, columns: Columns, roles: Roles) -> list[int] | None:
    vectors = {key: span for key, span in columns.vectors.items() if span[0] not in roles.excluded}
    if context.options.key in vectors:
        return list(vectors[context.options.key])
    if len(vectors) > 1:
        choices = (f"{format_value(key)} ({len(span):,} values)" for key, span in vectors.items())
        raise make_ambiguity_error("columns of vectors", choices, "columns")
    return next(map(list, vectors.values()), None)
