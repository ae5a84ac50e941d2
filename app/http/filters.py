"""The name and tag filters of the job and dataset lists."""

from typing import Annotated

from fastapi import Query
from sqlalchemy import ColumnElement, or_

from app.db.engine import JsonListContains
from app.db.models import Task
from app.http.metadata import Name, Tags

NameFilter = Annotated[Name, Query(description="The exact name.")]
TagFilter = Annotated[Tags, Query(default_factory=list, description="Items must have all of them.")]
SearchFilter = Annotated[Name, Query(description="Text in the name or the filename, in any case.")]


def build_filters(*, name: str, tags: list[str], search: str) -> list[ColumnElement[bool]]:
    """Return the SQL conditions of the filters that are not empty."""
    conditions: list[ColumnElement[bool]] = [JsonListContains(Task.tags, tag) for tag in tags]
    if name:
        conditions.append(Task.name == name)
    if search:
        matches = (
            column.icontains(search, autoescape=True) for column in (Task.name, Task.filename)
        )
        conditions.append(or_(*matches))
    return conditions
