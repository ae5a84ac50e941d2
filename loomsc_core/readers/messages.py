"""Format values from a file for error and warning messages, with bounded length."""

from collections.abc import Iterable


def format_value(value: object) -> str:
    """Return the value quoted, and truncated to 60 characters."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:59]}…")


def format_list(items: Iterable[str], max_items: int = 8) -> str:
    """Join the first `max_items` items, and count the rest."""
    names = list(items)
    suffix = f" and {len(names) - max_items:,} more" if len(names) > max_items else ""
    return ", ".join(names[:max_items]) + suffix


def format_shape(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape)) or "one value"


def format_values(values: Iterable[object], max_items: int = 8) -> str:
    return format_list(map(format_value, values), max_items)


def format_cell(row_noun: str, row_number: int, column_name: str) -> str:
    return f"{row_noun.capitalize()} {row_number:,}, column {format_value(column_name)},"


def format_array(name: str, shape: tuple[int, ...]) -> str:
    return f"{format_value(name)} ({format_shape(shape)})"
