"""Identifier columns, which name a sample or its owner and are not features."""

from loomsc_core.readers.columns.types import text
from loomsc_core.readers.columns.values import ColumnValues
from loomsc_core.readers.tables import names

_MIN_DISTINCT_SHARE = 0.9  # Allows for duplicate rows.
_MIN_ROWS = 20  # In fewer, the values of a category may all differ.
_ADDRESS = (  # An e-mail address, a URL, a UUID or a hash.
    r"[^@\s]+@[^@\s]+\.\w+|https?://\S+|\{?[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12,}\}?"
)

encode_values = text.encode_values


def is_named_identifier(column: ColumnValues) -> bool:
    """Whether the name says that the column is an identifier, and its values agree."""
    name = column.hint
    if names.is_index_name(name) and column.distinct_share == 1:
        return True
    if not names.may_be_id_name(name):
        return False
    has_numbers = column.compute_share(column.is_number) > 0.5
    if has_numbers and column.has_fractions:
        return False
    min_share = _MIN_DISTINCT_SHARE if has_numbers else 0.5
    return names.is_certain_id_name(name) or column.distinct_share > min_share


def may_be_text(column: ColumnValues) -> bool:
    """Whether an identifier holds words or names, which are text if there is no other feature."""
    is_id = names.is_id_name(column.name) or names.is_index_name(column.name)
    return not is_id and column.compute_share(column.is_number) <= 0.5


def matches_column(column: ColumnValues) -> bool:
    """Whether the values are addresses, or hardly ever repeat."""
    if names.is_postcode_name(column.hint):
        return False
    if column.is_first and column.distinct_count == len(column.codes):
        return True
    if column.present_count >= _MIN_ROWS and column.distinct_share > _MIN_DISTINCT_SHARE:
        return True
    return column.compute_share(column.match(_ADDRESS)) > 0.5
