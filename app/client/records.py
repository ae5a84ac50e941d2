"""Lists of strings and of records as JSON."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from loomsc_core.errors import InputError

_RECORD_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS


def encode_items(items: Sequence[Any]) -> tuple[str, bytes] | None:
    """Return the filename and the content for records or strings, or None for other `items`."""
    try:
        if items and all(isinstance(item, Mapping) for item in items):
            lines = [orjson.dumps(dict(x), _convert_value, _RECORD_OPTIONS) for x in items]
            # A single line would be read as an object of columns.
            return "records.json", b"\n".join(lines) if len(lines) > 1 else b"[%b]" % lines[0]
        first_value = next((item for item in items if not _is_missing(item)), None)
        if isinstance(first_value, str):
            return "texts.json", orjson.dumps(["" if _is_missing(x) else str(x) for x in items])
    except orjson.JSONEncodeError as error:
        raise InputError("invalid_data", f"The samples cannot be sent as JSON: {error}") from error
    return None


def _is_missing(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    is_pandas_null = pandas is not None and (value is pandas.NA or value is pandas.NaT)
    return value is None or is_pandas_null or (isinstance(value, float) and value != value)


def _convert_value(value: object) -> str | None:
    """Convert what JSON lacks, such as a Decimal or a pandas Timestamp."""
    return None if _is_missing(value) else str(value)
