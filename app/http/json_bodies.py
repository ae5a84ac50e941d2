"""Parsing JSON requests. A child process imports this, so it avoids `app.errors` and FastAPI."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import orjson

from loomsc_core.errors import LoomError

MAX_FIELD_BYTES = 2**20  # The limit for a request, excluding its file or samples.

# Replaces bulk data among the fields by a reference to a file in the given directory.
type Extractor = Callable[[dict[str, Any], Path], None]


def parse_object(text: bytes) -> dict[str, Any]:
    """Parse `text` as a JSON object, or raise `bad_request` or `invalid_request`."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise LoomError("bad_request", f"The body is not valid JSON: {error}.") from error
    if not isinstance(value, dict):
        message = "The JSON body must be an object. To upload a JSON file, add ?filename=NAME."
        raise LoomError("invalid_request", message)
    return value


def read_fields(path: Path, extract: Extractor | None) -> dict[str, Any]:
    """Parse a JSON request into fields that are small enough for the API process.

    Parameters
    ----------
    path : Path
        The request body.
    extract : Extractor | None
        Moves bulk data from the fields to a file beside `path`.

    Returns
    -------
    dict[str, Any]
        The fields, at most MAX_FIELD_BYTES as JSON.
    """
    fields = parse_object(path.read_bytes())
    if extract:
        extract(fields, path.parent)
    return check_fields(fields)


def check_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Return `fields`, or raise if they are nested too deeply or exceed MAX_FIELD_BYTES."""
    try:
        size = len(orjson.dumps(fields, default=str))
    except orjson.JSONEncodeError as error:
        raise LoomError("bad_request", "The JSON body is nested too deeply.") from error
    if size > MAX_FIELD_BYTES:
        message = f"The JSON fields, excluding samples, exceed {MAX_FIELD_BYTES:,} bytes."
        raise LoomError("request_too_large", message)
    return fields
