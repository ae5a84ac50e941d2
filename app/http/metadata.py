"""The name and tags that users give to jobs and datasets."""

import unicodedata
from typing import Annotated, Any, Self

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
)

from app.auth.callers import Caller
from app.db.models import Task
from app.errors import ServiceError
from app.http import openapi
from app.http.uploads import receive_fields
from app.tasks.lifecycle import update_task
from app.tasks.queries import find_task
from loomsc_core.params import make_unknown_name_error

_MAX_NAME_LENGTH, _MAX_TAG_LENGTH, _MAX_TAG_COUNT = 200, 64, 20


def normalize_text(text: str) -> str:
    """Return `text` in NFC, so that equal-looking texts match. Raise for control characters."""
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise ValueError("control characters, such as line breaks, are not allowed")
    return unicodedata.normalize("NFC", text).strip()


def _split_tags(value: object) -> object:
    """Accept a list, comma-separated text or a list of such texts, and drop duplicates."""
    texts = [] if value is None else [value] if isinstance(value, str) else value
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        return value
    tags = (normalize_text(tag) for text in texts for tag in text.split(","))
    return list(dict.fromkeys(filter(None, tags)))


Name = Annotated[
    str,
    StringConstraints(max_length=_MAX_NAME_LENGTH),
    AfterValidator(normalize_text),
]
Tags = Annotated[
    list[Annotated[str, StringConstraints(max_length=_MAX_TAG_LENGTH)]],
    Field(max_length=_MAX_TAG_COUNT),
    BeforeValidator(_split_tags),
]


class Metadata(BaseModel):
    """The fields that describe a job or a dataset, and do not affect its result."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Annotated[Name | None, AfterValidator(lambda name: name or None)] = Field(
        None, description="Any text. It need not be unique.", examples=["Customers, week 12"]
    )
    tags: Tags = Field([], description="A list, or comma-separated text.", examples=[["weekly"]])

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> Self:
        """Validate `fields`, or raise `invalid_request` or `unknown_parameter`."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0])[:60]
            if first["type"] == "extra_forbidden":
                raise make_unknown_name_error(name, cls.model_fields, "parameter") from None
            reason = first["msg"].removeprefix("Value error, ")
            raise ServiceError("invalid_request", f"{name}: {reason}.", name) from None

    @classmethod
    def pop_from(cls, fields: dict[str, Any]) -> Self:
        """Remove this model's fields from `fields` and validate them. Blank ones are absent."""
        values = {name: fields.pop(name) for name in cls.model_fields if name in fields}
        return cls.parse({name: value for name, value in values.items() if value != ""})


UPDATE_REQUEST = openapi.describe_fields(
    openapi.merge_properties(Metadata), example={"name": "Customers", "tags": ["weekly"]}
)


async def update_metadata[T: Task](
    request: Request, caller: Caller, kind: type[T], task_id: str
) -> T:
    """Set the fields of `Metadata` that `request` has on one of the caller's tasks."""
    values = Metadata.parse((await receive_fields(request)).fields).model_dump(exclude_unset=True)

    def update() -> T:
        with caller.context.database.transaction(lock=caller.owner) as session:
            task = find_task(session, kind, owner=caller.owner, task_id=task_id)
            return update_task(session, task, **values)

    return await run_in_threadpool(update)
