"""Response types and builders that several resources share."""

import io
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Response
from PIL import Image
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from app.db.models import Task

Id = Annotated[str, Field(examples=["0657a1c3e9b2d04f8e1a7c55"])]
Timestamp = Annotated[
    datetime, BeforeValidator(lambda seconds: datetime.fromtimestamp(round(seconds, 3), UTC))
]


class OrmView(BaseModel):
    """A response model that is validated from an ORM object."""

    model_config = ConfigDict(
        from_attributes=True, json_schema_serialization_defaults_required=True
    )


def build_submission_response(task: Task, view: type[BaseModel], finished_status: int) -> Response:
    """Build the response to a request that created a task.

    Parameters
    ----------
    task : Task
        The created task.
    view : type[BaseModel]
        The response model.
    finished_status : int
        The HTTP status if the task has finished; otherwise the status is 202.

    Returns
    -------
    Response
        The task as JSON, with a Location header.
    """
    content = view.model_validate(task).model_dump_json()
    headers = {"Location": f"/v1/{task.kind}s/{task.id}"}
    return JsonResponse(content, 202 if task.is_active else finished_status, headers)


class JsonResponse(Response):
    """A response whose content is already serialized JSON."""

    media_type = "application/json"


def build_png_response(image: Image.Image) -> Response:
    """Return `image` encoded as PNG."""
    output = io.BytesIO()
    image.save(output, "PNG")
    return Response(output.getvalue(), media_type="image/png")
