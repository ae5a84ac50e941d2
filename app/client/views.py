"""Response models. Unknown fields are ignored, for compatibility with later servers."""

from datetime import datetime
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, PlainValidator

from loomsc_core import report
from loomsc_core.comparison import ClusterMatch, Drift
from loomsc_core.explanations import ClusterExplanation, SampleEvidence
from loomsc_core.readers.schema import Reading
from loomsc_core.report import Notice, Summary
from loomsc_core.samples import Array, ColumnType

type SampleId = str | int
SampleOrder = Literal["index", "confidence", "-confidence", "outlier_score", "-outlier_score"]
_Array = Annotated[Array, PlainValidator(np.array)]
_OptionalArray = Annotated[Array | None, PlainValidator(lambda x: x if x is None else np.array(x))]


class Task(BaseModel):
    """The fields common to jobs, datasets and predictions."""

    id: str
    status: str
    created_at: datetime
    warnings: list[Notice]
    error: Notice | None
    links: dict[str, str]

    @property
    def is_finished(self) -> bool:
        """Whether the status is final."""
        return self.status not in ("reading", "queued", "running")


class Dataset(Task):
    """An uploaded file, and how it was read."""

    status: Literal["reading", "ready", "failed"]
    name: str | None = None
    tags: list[str] = []
    filename: str | None
    url: str | None = None  # The source of an import.
    n_samples: int | None
    sample_shape: tuple[int, ...] | None
    reading: Reading | None


class PreviewColumn(BaseModel):
    """A column of a file. `role` is `feature`, or the reason why it is not clustered."""

    name: str
    type: ColumnType | None
    role: str


class Preview(BaseModel):
    """The first rows of a dataset, with values in the order of `columns`."""

    columns: list[PreviewColumn]
    rows: list[list[Any]]
    n_samples: int
    n_columns: int


class JobSource(BaseModel):
    """The job that a recut or a split was made from."""

    kind: Literal["recut", "split"]
    job_id: str
    label: int | None = None


class ClusterChange(ClusterMatch):
    """How a cluster relates to the reference."""

    name: str | None = None  # In the reference.


class Reference(BaseModel):
    """The labels of each status, relative to the reference job."""

    job_id: str
    matched_by: Literal["row", "model", "id"]
    matched: list[int]
    shifted: list[int]
    new: list[int]
    gone: list[int]
    clusters: list[ClusterChange]
    next_label: int


class WebhookAttempt(BaseModel):
    """One request to a job's `webhook_url`. `error` is None if it was delivered."""

    started_at: datetime
    status_code: int | None
    error: str | None


class Webhook(BaseModel):
    """The delivery of a job's webhook."""

    status: Literal["pending", "delivered", "failed"]
    attempts: list[WebhookAttempt]
    next_attempt_at: datetime | None = None


class Job(Task):
    """A clustering job. `resolved` and `summary` are None until it succeeds."""

    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    name: str | None = None
    tags: list[str] = []
    dataset_id: str
    filename: str | None = None
    queue_position: int | None = None  # While queued: 1 for the job that starts next.
    estimated_start_at: datetime | None = None
    stage: str | None
    progress: float
    eta_seconds: float | None
    started_at: datetime | None
    finished_at: datetime | None
    params: dict[str, Any]
    resolved: dict[str, Any] | None
    summary: Summary | None
    source: JobSource | None = None
    reference_job_id: str | None = None
    reference: Reference | None = None
    webhook_url: str | None = None
    webhook: Webhook | None = None


class Labels(BaseModel):
    """Arrays of shape (n_samples,) in upload order. `ids` default to row numbers from 0."""

    labels: _Array
    confidence: _Array
    ids: list[str] | list[int]
    second_labels: _OptionalArray = None  # None for a result of release 0.1, as is the next.
    outlier_scores: _OptionalArray = None
    warnings: list[Notice] = []
    drift: Drift | None = None  # Of a prediction.


class Cluster(ClusterExplanation, report.Cluster):
    """A cluster's statistics and explanation. `name` is the user's, or else `generated_name`."""

    generated_name: str
    exemplar_ids: list[SampleId]
    least_sure_ids: list[SampleId]


class Clusters(BaseModel):
    """The clusters by ascending label, and why explanations are absent, if they are."""

    clusters: list[Cluster]
    warnings: list[Notice] = []


class Neighbor(report.Neighbor):
    """A similar sample."""

    id: SampleId


class Sample(BaseModel):
    """A sample's result. `values` is None for an image, and if the dataset was deleted."""

    index: int
    row: int  # In the dataset. It equals `index`, except in a split.
    id: SampleId
    label: int
    cluster_name: str
    confidence: float
    second_label: int | None
    outlier_score: float | None
    values: dict[str, Any] | None


class SampleDetails(Sample):
    """A sample, with the values that favor its own cluster and its second-best one."""

    second_cluster_name: str | None
    evidence: list[SampleEvidence]
    warnings: list[Notice] = []
