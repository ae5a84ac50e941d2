"""Response models of /v1/predictions."""

from pydantic import computed_field

from app.db.models import Status
from app.http.responses import Id, OrmView, Timestamp
from loomsc_core.report import Notice


class PredictionView(OrmView):
    """The status of a prediction that returned 202."""

    id: Id
    job_id: Id
    status: Status
    n_samples: int | None
    created_at: Timestamp
    warnings: list[Notice]
    error: Notice | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def links(self) -> dict[str, str]:
        path = f"/v1/predictions/{self.id}"
        return {"self": path, "labels": f"{path}/labels", "job": f"/v1/jobs/{self.job_id}"}
