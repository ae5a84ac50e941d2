"""Response models of /v1/uploads."""

from pydantic import BaseModel, Field

from app.http.responses import Id, OrmView, Timestamp


class UploadView(OrmView):
    """A resumable upload. It is complete when `offset` equals `length`."""

    id: Id
    filename: str | None
    length: int = Field(description="The file's size in bytes.")
    offset: int = Field(description="The number of stored bytes.")
    expires_at: Timestamp = Field(description="Each stored part postpones the deletion.")


class UploadList(BaseModel):
    """All uploads of the caller."""

    items: list[UploadView] = Field(description="Newest first.")
