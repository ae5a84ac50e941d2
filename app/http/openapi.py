"""The OpenAPI definitions that FastAPI cannot derive, because routes parse their own bodies."""

from typing import Any

from pydantic import BaseModel

from app.http.problems import MEDIA_TYPE, Problem

Schema = dict[str, Any]
_BINARY = {"type": "string", "format": "binary"}
_DATASET_ID = {"type": "string", "description": "The id of a dataset."}
_PROBLEM_CONTENT = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
PROBLEMS: dict[int | str, Schema] = {
    "4XX": {"description": "The request was rejected.", "content": _PROBLEM_CONTENT},
    "5XX": {"description": "The server failed.", "content": _PROBLEM_CONTENT},
}


def merge_properties(*models: type[BaseModel]) -> Schema:
    """Return the JSON Schema properties of all `models`."""
    merged = (model.model_json_schema()["properties"].items() for model in models)
    return {name: schema for items in merged for name, schema in items}


def describe_upload(fields: Schema, *, json: Schema | None = None) -> Schema:
    """Describe a request with a file, sent as a multipart form or as the raw body.

    Parameters
    ----------
    fields : Schema
        The JSON Schema properties that accompany the file.
    json : Schema, optional
        An alternative JSON body, from `describe_json`.

    Returns
    -------
    Schema
        The route's `openapi_extra`.
    """
    form = {"type": "object", "properties": {"file": _BINARY, **fields}, "required": ["file"]}
    content = {"application/json": json} if json else {}
    content["multipart/form-data"] = {"schema": form}
    content["application/octet-stream"] = {"schema": _BINARY}
    description = "The filename of a raw body. Its other fields are also query parameters."
    parameter = {"name": "filename", "in": "query", "schema": {"type": "string"}}
    parameters = [parameter | {"description": description}]
    return {"requestBody": {"required": True, "content": content}, "parameters": parameters}


def describe_json(fields: Schema, *, example: Schema, **constraints: Any) -> Schema:
    """Describe a JSON object with `dataset_id` and `fields`, under JSON Schema `constraints`."""
    return describe_object({"dataset_id": _DATASET_ID, **fields}, example=example, **constraints)


def describe_object(fields: Schema, *, example: Schema, **constraints: Any) -> Schema:
    """Describe a JSON object with only `fields`, under JSON Schema `constraints`."""
    schema = {"type": "object", "properties": fields, **constraints}
    return {"schema": schema | {"additionalProperties": False}, "example": example}


def describe_fields(fields: Schema, *, example: Schema) -> Schema:
    """Return the `openapi_extra` of a route whose body is a JSON object with `fields`."""
    content = {"application/json": describe_object(fields, example=example)}
    return {"requestBody": {"content": content}}


def describe_raw_body(media_type: str) -> Schema:
    """Return the `openapi_extra` of a route whose body is bytes of `media_type`."""
    return {"requestBody": {"content": {media_type: {"schema": _BINARY}}}}


def describe_files(*media_types: str) -> dict[int | str, Schema]:
    """Describe a 200 response that is a file of one of `media_types`."""
    return {200: {"content": {media_type: {"schema": _BINARY} for media_type in media_types}}}


def complete_document(document: Schema) -> Schema:
    """Add the Problem schema and the bearer security scheme to `document`, in place."""
    components = document["components"]
    components["schemas"]["Problem"] = Problem.model_json_schema()
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if path.startswith("/v1/"):
                operation["security"] = [{"key": []}, {}]  # A server may run without keys.
    return document
