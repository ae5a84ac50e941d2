"""Parameters, options and filters in the text form of a query."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from app.client.views import Task


def encode_fields(fields: Mapping[str, object]) -> dict[str, str]:
    """Convert parameters and options to query strings, omitting None values."""
    return {name: _encode_value(name, x) for name, x in fields.items() if x is not None}


def to_list(values: Iterable[str] | str) -> list[str]:
    """Return `values` as a list, in which a single string is one item."""
    return [values] if isinstance(values, str) else list(values)


def build_list_query(
    *, name: str | None, tags: Iterable[str] | str, search: str | None, status: Iterable[str] | str
) -> dict[str, Any]:
    """Return the query that filters a list of jobs or datasets."""
    return {"name": name, "tag": to_list(tags), "search": search, "status": to_list(status)}


def _encode_value(name: str, value: object) -> str:
    if isinstance(value, Task):
        return value.id
    if isinstance(value, Mapping):
        return json.dumps({str(key): item for key, item in value.items()})
    if not isinstance(value, list | tuple | set):
        return str(value)
    items = [str(item) for item in value]
    # A column's name may hold a comma, but in a tag it is a separator.
    needs_json = name != "tags" and any("," in item for item in items)
    return json.dumps(items) if needs_json else ",".join(items)
