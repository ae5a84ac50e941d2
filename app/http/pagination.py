"""Cursor pagination of task lists."""

import hashlib
from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field
from sqlalchemy import Select

from app.auth.callers import Caller
from app.db.models import ID_PATTERN, Task
from app.http.caching import respond_with_etag
from app.http.responses import JsonResponse

Cursor = Annotated[str, Query(pattern=f"^$|{ID_PATTERN}", description="A page's next_cursor.")]
PageSize = Annotated[int, Query(ge=1, le=500)]


class Page[Item](BaseModel):
    """One page of a list."""

    items: list[Item] = Field(description="Newest first.")
    next_cursor: str | None = Field(description="Null on the last page.")


def respond_with_page(
    request: Request,
    caller: Caller,
    query: Select[Any],
    page: type[BaseModel],
    cursor: str,
    limit: int,
) -> Response:
    """Return one page of the caller's tasks, newest first.

    Parameters
    ----------
    request : Request
        The current request.
    caller : Caller
        The authenticated sender.
    query : Select[Any]
        Selects the tasks, of any owner.
    page : type[BaseModel]
        The response model, a `Page`.
    cursor : str
        The previous page's `next_cursor`; empty for the first page.
    limit : int
        The maximum number of items.

    Returns
    -------
    Response
        The page as JSON, or 304.
    """
    query = query.where(Task.owner == caller.owner, *([Task.id < cursor] if cursor else []))
    tasks = caller.context.database.fetch_all(query.order_by(Task.id.desc()).limit(limit + 1))
    next_cursor = tasks[limit - 1].id if len(tasks) > limit else None
    content = page(items=tasks[:limit], next_cursor=next_cursor).model_dump_json()
    digest = hashlib.sha256(content.encode()).hexdigest()[:24]
    return respond_with_etag(request, digest, lambda: JsonResponse(content))
