"""Request and response models of the result routes."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from app.results.label_formats import LabelFormat
from loomsc_core.comparison import Comparison, Drift
from loomsc_core.explanations import ClusterExplanation, SampleEvidence
from loomsc_core.report import Cluster, Embedding, Neighbor, Notice

type SampleId = str | int
SampleOrder = Literal["index", "confidence", "-confidence", "outlier_score", "-outlier_score"]

_MAX_INTEGER = 2**53  # JavaScript represents no larger integer exactly.


class Labels(BaseModel):
    """Labels in upload order. Without a reference, clusters are numbered by descending size."""

    labels: list[int] = Field(description="-1 is an outlier.", examples=[[0, 1, 0]])
    confidence: list[float] = Field(description="From 0 to 1.", examples=[[0.98, 0.71, 0.93]])
    ids: list[str] | list[int] = Field(
        description="The file's sample ids, or else row numbers from 0.", examples=[["a", "b", "c"]]
    )
    second_labels: list[int] | None = Field(
        None, description="The next best cluster, or -1. Null in a result of release 0.1."
    )
    outlier_scores: list[float] | None = Field(
        None, description="Higher is more unusual; above 1 is an outlier. Null for release 0.1."
    )
    warnings: list[Notice] = Field([], description="From reading a prediction's file.")
    drift: Drift | None = Field(None, description="Of a whole prediction; absent for a job.")


class Selection(BaseModel):
    """The format and row range of a label download."""

    format: LabelFormat = Field("json", description="npy holds the labels alone.")
    offset: int = Field(0, ge=0, le=_MAX_INTEGER, description="The first row.")
    limit: int = Field(_MAX_INTEGER, ge=0, le=_MAX_INTEGER, description="By default, all rows.")
    details: bool = Field(
        False, description="Adds cluster_name, second_label and outlier_score to CSV and Parquet."
    )


class PageQuery(BaseModel):
    """One page of rows."""

    cursor: str = Field("", pattern=r"^[0-9]{0,15}$", description="A page's next_cursor.")
    offset: int = Field(0, ge=0, le=_MAX_INTEGER, description="Rows to skip, without a cursor.")
    limit: int = Field(50, ge=1, le=1000)

    @property
    def start(self) -> int:
        return int(self.cursor or self.offset)

    def get_next_cursor(self, total: int) -> str | None:
        """Return the cursor of the next page of `total` rows, or None on the last page."""
        return str(self.start + self.limit) if self.start + self.limit < total else None


class SampleQuery(PageQuery):
    """The filters and order of a list of samples."""

    cluster: int | None = Field(None, ge=-1, le=2**31 - 1, description="A label; -1 for outliers.")
    id: str | None = Field(None, description="Only the samples with exactly this id.")
    sort: SampleOrder = Field("index", description="Ascending, or descending with a minus sign.")


class ClusterView(ClusterExplanation, Cluster):
    """A cluster's statistics and explanation."""

    name: str = Field(description="The name that the user set, or else `generated_name`.")
    generated_name: str
    exemplar_ids: list[SampleId] = Field(description="The ids of `exemplars`.")
    least_sure_ids: list[SampleId] = Field(description="The ids of `least_sure`.")


class Clusters(BaseModel):
    """The clusters, by ascending label."""

    clusters: list[ClusterView]
    warnings: list[Notice] = Field([], description="Why explanations are absent, if they are.")


class EmbeddingView(Embedding):
    """Coordinates for a scatter plot."""

    ids: list[SampleId]


class NeighborView(Neighbor):
    id: SampleId


class Neighbors(BaseModel):
    """The nearest neighbors of one sample."""

    neighbors: list[NeighborView] = Field(description="By descending affinity.")


class Sample(BaseModel):
    index: int = Field(description="The position among the job's samples, from 0.")
    row: int = Field(description="The row in the dataset. It equals `index`, except in a split.")
    id: SampleId
    label: int
    cluster_name: str
    confidence: float
    second_label: int | None = Field(description="-1 if there is none; null for release 0.1.")
    outlier_score: float | None
    values: dict[str, Any] | None = Field(
        description="By column. Null for an image, and if the dataset was deleted."
    )


class SamplePage(BaseModel):
    """One page of samples."""

    items: list[Sample]
    total: int = Field(description="The number of samples that match the filters.")
    next_cursor: str | None = Field(description="Null on the last page.")
    columns: list[str] = Field(description="The keys of `values`, in the file's order.")
    n_columns: int = Field(description="Of the table; above len(columns) if it is very wide.")
    warnings: list[Notice] = Field([], description="Why `values` is null, if it is.")


class SampleDetails(Sample):
    """One sample, and what places it in its cluster."""

    second_cluster_name: str | None
    evidence: list[SampleEvidence] = Field(description="For its cluster, then against it.")
    warnings: list[Notice] = Field([], description="Why a field is empty, if one is.")


class ComparisonPage(Comparison):
    """The agreement of two jobs, with one page of the rows that moved."""

    next_cursor: str | None = Field(description="Null on the last page of `moved`.")
