"""A prediction from a model file in this process, or from a job on a server."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from app.results.files import OUTLIER_LABEL, OUTLIER_NAME
from app.results.ids import IdFile
from app.results.label_formats import LabelRows
from loomsc_core import readers
from loomsc_core.comparison import Drift, measure_drift
from loomsc_core.readers.dataset import to_id_array
from loomsc_core.report import Notice
from loomsc_core.samples import Array


@dataclass(frozen=True)
class PredictedLabels:
    """The labels, and the name of every label of the model."""

    rows: LabelRows
    names: dict[int, str]

    @property
    def drift(self) -> Drift | None:
        return Drift.model_validate(self.rows.drift) if self.rows.drift else None

    @property
    def warnings(self) -> list[Notice]:
        return [Notice.model_validate(warning) for warning in self.rows.warnings]


def predict_locally(
    source: Path, options: readers.ReadOptions, scratch: Path, model: Path, device: str
) -> PredictedLabels:
    """Label `source` with the file `model`. Drift needs the cluster sizes that it may record."""
    from app.cli.model_files import load_model_file

    file = load_model_file(model, device)
    dataset, prediction = file.predict_file(source, options, scratch)
    labels, scores, record = prediction.labels, prediction.outlier_scores, file.record
    drift = record.sizes and measure_drift(labels, scores, record.sizes, record.outlier_count)
    rows = LabelRows(
        labels=labels,
        confidence=prediction.confidence,
        row_range=range(len(labels)),
        ids_file=None if dataset.ids is None else _save_ids(dataset.ids, scratch),
        warnings=[warning.model_dump() for warning in dataset.warnings],
        second_labels=prediction.second_labels,
        outlier_scores=None if np.isnan(scores).all() else scores,  # A model of release 0.1.
        drift=drift.model_dump() if drift else None,
    )
    return PredictedLabels(rows, file.names)


def predict_remotely(
    source: Path,
    options: readers.ReadOptions,
    scratch: Path,
    job_id: str,
    url: str,
    api_key: str | None,
) -> PredictedLabels:
    """Label `source` with the job `job_id` of the server at `url`."""
    from app.client import Client

    with Client(url, api_key=api_key) as client:
        names = {cluster.label: cluster.name for cluster in client.clusters(job_id)}
        result = client.predict(job_id, source, **options.model_dump(exclude_none=True))
    scores = result.outlier_scores
    rows = LabelRows(
        labels=result.labels,
        confidence=result.confidence.astype(np.float32),
        row_range=range(len(result.labels)),
        ids_file=_save_ids(to_id_array(result.ids), scratch),
        warnings=[warning.model_dump() for warning in result.warnings],
        second_labels=result.second_labels,
        outlier_scores=None if scores is None else scores.astype(np.float32),
        drift=result.drift.model_dump() if result.drift else None,
    )
    return PredictedLabels(rows, names | {OUTLIER_LABEL: OUTLIER_NAME})


def _save_ids(ids: Array, scratch: Path) -> IdFile:
    return IdFile(readers.save_ids(scratch / readers.IDS_FILE, ids), len(ids))
