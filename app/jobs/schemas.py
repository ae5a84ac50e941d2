"""Response models of /v1/jobs."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field

from app.db.models import Status
from app.http.metadata import Metadata
from app.http.responses import Id, OrmView, Timestamp
from loomsc_core.report import Epoch, Notice, Snapshot, Summary

_RESULTS = ("labels", "clusters", "diagnostics", "affinity", "embedding", "model", "predict")


class JobOptions(Metadata):
    """The fields of a job request that are neither parameters nor read options."""

    webhook_url: str | None = Field(
        None, max_length=2000, description="Receives a signed POST when the job ends."
    )
    reference_job_id: str | None = Field(
        None, description="A job that succeeded. Matching clusters take its numbers and names."
    )


class JobSource(BaseModel):
    """The job that a derived job was made from."""

    kind: Literal["recut", "split"]
    job_id: Id
    label: int | None = Field(
        None, exclude_if=lambda label: label is None, description="The cluster that was split."
    )


class WebhookAttempt(BaseModel):
    """One request to a job's `webhook_url`."""

    started_at: datetime
    status_code: int | None = Field(description="Null if there was no response.")
    error: str | None = Field(description="Null if the receiver returned a 2xx status.")


class WebhookState(OrmView):
    """The delivery of a job's webhook."""

    status: Literal["pending", "delivered", "failed"]
    attempts: list[WebhookAttempt]
    next_attempt_at: Timestamp | None = Field(None, description="Set while a retry is scheduled.")


class JobView(OrmView):
    """A job's status and progress, and its summary once it has succeeded."""

    id: Id
    name: str | None
    tags: list[str]
    dataset_id: Id
    filename: str | None = Field(description="The dataset's filename.", examples=["faces.npy"])
    status: Status
    queue_position: int | None = Field(description="While queued: 1 for the job that starts next.")
    estimated_start_at: Timestamp | None = Field(
        description="While queued, unless the dataset is being read or no live worker fits."
    )
    stage: str | None = Field(description="The current stage of a running job.")
    progress: float = Field(description="From 0 to 1.")
    eta_seconds: float | None = Field(description="The estimated remaining time.")
    attempts: int = Field(description="Above 1 when a worker was lost and another took over.")
    created_at: Timestamp
    started_at: Timestamp | None
    finished_at: Timestamp | None
    params: dict[str, Any] = Field(description="As requested.", examples=[{"n_clusters": 40}])
    resolved: dict[str, Any] | None = Field(description="As used, the device included.")
    summary: Summary | None
    warnings: list[Notice] = Field(description="The dataset's, then the fit's.")
    error: Notice | None
    source: JobSource | None = Field(description="Null unless the job is a recut or a split.")
    reference_job_id: Id | None
    reference: dict[str, Any] | None = Field(description="The comparison with the reference job.")
    webhook_url: str | None
    webhook: WebhookState | None = Field(description="Set when a job with a webhook_url ends.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def links(self) -> dict[str, str]:
        path = f"/v1/jobs/{self.id}"
        names = ("events", "convergence", "cancel", *_RESULTS)
        links = {"self": path, "dataset": f"/v1/datasets/{self.dataset_id}"}
        return links | {name: f"{path}/{name}" for name in names}


class Convergence(BaseModel):
    """The training history so far. Both lists are empty if the job trains no network."""

    convergence: list[Epoch]
    snapshots: list[Snapshot]
