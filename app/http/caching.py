"""ETags and conditional requests."""

from collections.abc import Callable
from importlib import metadata
from typing import Any

from fastapi import Request, Response

_RELEASE = metadata.version("loomsc")  # In each ETag, because an upgrade can add response fields.
NOT_MODIFIED: dict[int | str, dict[str, Any]] = {
    304: {"description": "Unchanged since the response whose ETag is in If-None-Match."}
}


def respond_with_etag(request: Request, version: object, build: Callable[[], Response]) -> Response:
    """Return 304 if If-None-Match has the current ETag, and otherwise build the response.

    Parameters
    ----------
    request : Request
        The current request.
    version : object
        The ETag's value. It must change whenever the URL's response does.
    build : Callable[[], Response]
        Creates the full response. It is not called for a 304.

    Returns
    -------
    Response
        A response with ETag and Cache-Control headers.
    """
    etag = f'"{_RELEASE}-{version}"'
    client_etags = {tag.strip(" W/") for tag in request.headers.get("if-none-match", "").split(",")}
    response = Response(status_code=304) if client_etags & {etag, "*"} else build()
    response.headers.update({"ETag": etag, "Cache-Control": "private, no-cache"})
    return response
