"""Response models of /v1/datasets."""

from typing import Annotated, Any, Literal

from pydantic import AliasPath, BaseModel, BeforeValidator, Field, computed_field

from app.http.metadata import Metadata
from app.http.responses import Id, OrmView, Timestamp
from loomsc_core.readers.schema import Reading, Reason
from loomsc_core.report import Notice
from loomsc_core.samples import ColumnType

MAX_PREVIEW_ROWS = 100
DatasetStatus = Literal["reading", "ready", "failed"]
# The public status of a dataset, by task status.
STATUS_NAMES = {"queued": "reading", "running": "reading", "succeeded": "ready", "failed": "failed"}


class DatasetOptions(Metadata):
    """The fields of a dataset request that are not read options."""

    url: str | None = Field(
        None,
        max_length=2000,
        description="A file or directory to import: s3://BUCKET/KEY or file:///PATH.",
    )
    upload_id: str | None = Field(None, description="A complete resumable upload to read.")


class PreviewColumn(BaseModel):
    """One column of a dataset's file."""

    name: str
    type: ColumnType | None = Field(description="Null for some columns that are not features.")
    role: Literal["feature"] | Reason = Field(description="Why the column is or is not clustered.")


class Preview(BaseModel):
    """The first rows of a dataset, in at most its first 200 columns."""

    columns: list[PreviewColumn]
    rows: list[list[bool | int | float | str | None]] = Field(
        description="Values in the order of `columns`. Text is cut at 500 characters."
    )
    n_samples: int
    n_columns: int


class DatasetView(OrmView):
    """A dataset's status, and how its file was read."""

    id: Id
    name: str | None
    tags: list[str]
    status: Annotated[DatasetStatus, BeforeValidator(lambda status: STATUS_NAMES[status])]
    filename: str | None = Field(examples=["faces.npy"])
    url: str | None = Field(description="The source of an import.")
    n_samples: int | None = Field(examples=[400])
    sample_shape: list[int] | None = Field(
        None, validation_alias=AliasPath("statistics", "sample_shape"), examples=[[32, 32]]
    )
    n_bytes: int = Field(description="The stored size.")
    options: dict[str, Any] = Field(description="The options in the request.")
    reading: Reading | None = Field(description="How the file was read.")
    warnings: list[Notice]
    error: Notice | None
    created_at: Timestamp

    @computed_field  # type: ignore[prop-decorator]
    @property
    def links(self) -> dict[str, str]:
        path = f"/v1/datasets/{self.id}"
        return {
            "self": path,
            "preview": f"{path}/preview",
            "jobs": f"/v1/jobs?dataset_id={self.id}",
        }
