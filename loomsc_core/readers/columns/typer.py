"""Decide the type and role of each column that was loaded as cells, and encode the features."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from loomsc_core.readers.arrays.spool import downcast_losslessly
from loomsc_core.readers.columns.inference import MAX_SUMMARY_ROWS, check_summary_rows
from loomsc_core.readers.columns.loading import LoadedColumns, get_name_hint
from loomsc_core.readers.columns.roles import Roles
from loomsc_core.readers.columns.types import encode_column, infer_type
from loomsc_core.readers.columns.types.identifier import may_be_text
from loomsc_core.readers.columns.values import ColumnValues, Conventions, Encoding
from loomsc_core.readers.context import ReadContext, is_disabled
from loomsc_core.readers.messages import format_value
from loomsc_core.readers.schema import MAX_TYPED, Reason
from loomsc_core.readers.tables import names
from loomsc_core.readers.tables.table import Table
from loomsc_core.samples import ColumnType

_MIN_CONTINUOUS_ROWS = 100  # From this many rows, a target that hardly repeats is a quantity.
_MAX_CAPTION_WORDS = 3
_REASONS: dict[ColumnType, Reason] = {"datetime": "date"}


def set_name_hint(column: ColumnValues, position: int, width: int) -> None:
    """Set `column.hint` for the column at `position` among `width` named columns."""
    column.hint = column.name
    is_in_doubt = not get_name_hint(column.name, position, width, has_zero=True)
    if is_in_doubt and column.is_number[column.is_present].all():
        column.hint = get_name_hint(column.name, position, width, 0 in column.plain_numbers)


def _has_classes(column: ColumnValues) -> bool:
    if column.compute_share(column.is_number) <= 0.5:
        return True
    is_continuous = column.present_count >= _MIN_CONTINUOUS_ROWS and column.distinct_share > 0.9
    return not column.has_fractions and not (is_continuous and column.name.lower() == "target")


@dataclass
class ColumnTyper:
    """Completes the `roles` of a loaded table. One column is analyzed at a time, to save memory."""

    context: ReadContext
    table: Table
    roles: Roles
    loaded: LoadedColumns
    encodings: dict[int, Encoding] = field(default_factory=dict)  # Of features, by position.
    conventions: dict[int, Conventions] = field(default_factory=dict)

    def __post_init__(self) -> None:
        schemas = self.context.get_reference("column_schemas") or ()
        self._training_names = {
            p: s.name for p, s in zip(self.roles.features, schemas, strict=False)
        }

    def get_values(self, position: int) -> ColumnValues:
        """Return a column with the conventions of the options, the file and the training column."""
        context, loaded, layout = self.context, self.loaded, self.context.reference_layout
        conventions = Conventions(
            context.reading.decimal or context.options.decimal,
            context.options.date_order,
            separator=context.reading.separator,
        )
        if layout and (name := self._training_names.get(position)) is not None:
            conventions.date_order = conventions.date_order or layout.date_orders.get(name)
            conventions.literal_tokens = layout.literal_tokens.get(name, ["none"])
        column = ColumnValues(
            self.roles.names[position],
            self.get_cells(position),
            loaded.row_numbers,
            self.table.row_noun,
            conventions,
            is_for_prediction=layout is not None,
        )
        if self.table.columns.names:
            set_name_hint(column, position, len(self.roles.names))
        return column

    def get_cells(self, position: int) -> pa.Array | pa.ChunkedArray:
        if position in self.loaded.cells:
            return self.loaded.cells[position]
        numbers = self.loaded.matrix[:, self.loaded.indices[position]]
        return pa.array(numbers.astype(np.float64), from_pandas=True)

    def assign_types(self) -> None:
        """Set `roles.types`, exclude ids, labels and empty columns, and fill `encodings`."""
        roles, candidates = self.roles, set(self.roles.features)
        reasons: dict[int, Reason] = {}
        captions: dict[int, set[str]] = defaultdict(set)
        first_feature = min(self.loaded.indices, default=len(roles.names))
        for position in self.loaded.cells:
            if position not in candidates and len(roles.types) >= MAX_TYPED:
                continue
            column = self.get_values(position)
            column.is_first = position < first_feature
            for row, words in _find_captions(column):
                captions[row].update(words)
            if reason := self._assign_type(position, column, position in candidates):
                reasons[position] = reason
            elif position in candidates:
                first_feature = min(first_feature, position)
                self._encode_feature(position, column)
        self._exclude_columns(reasons)
        self._check_summary_rows(captions)
        for position in self.loaded.indices:
            roles.types.setdefault(position, "numeric")

    def _assign_type(
        self, position: int, column: ColumnValues, is_candidate: bool
    ) -> Reason | None:
        """Set the column's type, and return the reason why it is not a feature, if there is one."""
        roles, options, columns = self.roles, self.context.options, self.table.columns
        given_type, is_selected = roles.types.get(position), is_candidate and roles.is_fixed
        if position in (roles.id, roles.label):
            roles.types[position] = "identifier" if position == roles.id else "categorical"
            return None
        is_free = not is_selected and position not in roles.excluded
        if is_free and not column.present_count:
            return "empty"
        may_be_label = is_free and given_type in (None, "categorical")
        may_be_label = may_be_label and not is_disabled(options.label_column)
        if may_be_label and names.is_label_name(column.hint) and _has_classes(column):
            roles.types[position] = "categorical"
            return "label"
        keeps_ids = is_disabled(options.id_column) and column.is_number[column.is_present].all()
        is_feature, declared_type = bool(is_selected or keeps_ids), columns.types.get(position)
        if position in columns.index_positions and not is_feature:
            declared_type = "identifier"
        elif columns.kinds[position] == "vector":
            declared_type = "numeric"
        column_type = roles.types[position] = given_type or infer_type(
            column, declared_type, is_feature
        )
        if not is_free:
            return None
        if column_type == "identifier":
            return "id"
        if is_candidate and self.context.reference_layout and column_type != "numeric":
            return _REASONS.get(column_type, "text")  # The training columns were all numeric.
        return None

    def _encode_feature(self, position: int, column: ColumnValues) -> None:
        numbers, dictionary = encode_column(column, self.roles.types[position])
        self.encodings[position] = Encoding(downcast_losslessly(numbers), dictionary)
        self.conventions[position] = column.conventions
        self.context.reading.decimal = self.context.reading.decimal or column.conventions.decimal

    def _exclude_columns(self, reasons: dict[int, Reason]) -> None:
        roles, context = self.roles, self.context
        if not (self.encodings or self.loaded.indices or context.reference_layout):
            for position in (p for p in roles.features if reasons.get(p) == "id"):
                column = self.get_values(position)
                if may_be_text(column):
                    del reasons[position]
                    roles.types[position] = "text"
                    self._encode_feature(position, column)

        def get_priority(position: int) -> tuple[int, bool, int]:
            name = roles.names[position]
            is_index = position in self.table.columns.index_positions
            rank = names.rank_id_name(names.INDEX_NAME if is_index else name)
            return rank, name.lower() != "label", position

        for position in sorted(reasons, key=get_priority):
            roles.exclude(position, reasons[position])
        if is_disabled(context.options.id_column):
            roles.id = None
        roles.drop_excluded()

    def _check_summary_rows(self, captions: dict[int, set[str]]) -> None:
        loaded, types = self.loaded, self.roles.types
        others = [e.numbers for p, e in self.encodings.items() if types[p] == "numeric"]
        check_summary_rows(
            [*np.asarray(loaded.matrix).T, *others],
            captions,
            loaded.row_numbers,
            self.table.row_noun,
        )

    def warn_of_class_columns(self) -> None:
        """Name the features that may be ground truth, though their names do not say so."""
        roles, context = self.roles, self.context
        if roles.is_fixed or roles.label is not None or context.options.label_column:
            return
        positions = [p for p in roles.features if names.suggests_label(roles.names[p])]
        others = [p for p in roles.features if roles.types[p] != "numeric"]
        if not self.table.columns.names and others == roles.features[-1:]:
            positions = others
        positions = [p for p in positions if roles.types[p] in ("categorical", "boolean")]
        message = "Used as features: {}. If one holds known classes, name it in label_column."
        quoted_names = (format_value(roles.names[position]) for position in positions)
        context.warn("possible_label_column", message, quoted_names)


def _find_captions(column: ColumnValues) -> Iterator[tuple[int, list[str]]]:
    """Yield the words of each short cell in the last rows that occurs nowhere else."""
    for row in range(max(0, len(column.codes) - MAX_SUMMARY_ROWS), len(column.codes)):
        code = int(column.codes[row])
        if column.counts[code] == 1 and column.distinct.type == pa.large_string():
            words = re.findall(r"\w+", column.keys[code].as_py())
            if len(words) <= _MAX_CAPTION_WORDS:
                yield row, words
