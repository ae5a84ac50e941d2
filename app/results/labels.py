"""Label downloads of jobs and predictions."""

from dataclasses import replace
from typing import Annotated

import orjson
from fastapi import Query, Response

from app.context import Context
from app.db.models import Job, Prediction
from app.results.downloads import build_attachment_header
from app.results.files import DRIFT_FILE
from app.results.label_formats import FORMATS, read_label_rows
from app.results.schemas import Selection
from app.results.service import open_result

LabelSelection = Annotated[Selection, Query()]


def build_labels_response(
    context: Context, job: Job, selection: Selection, prediction: Prediction | None = None
) -> Response:
    """Encode a range of labels, reading only that range from disk.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.
    job : Job
        A job that succeeded.
    selection : Selection
        The rows and the format.
    prediction : Prediction, optional
        A prediction of `job`, whose labels are encoded instead of the job's.

    Returns
    -------
    Response
        The labels; as an attachment unless the format is JSON.
    """
    files = open_result(context, prediction or job)
    rows = read_label_rows(files, slice(selection.offset, selection.offset + selection.limit))
    if selection.details:
        rows = replace(rows, cluster_names=open_result(context, job).load_names())
    if prediction:  # A job's warnings are in JobView.
        drift_path = files.find_file(DRIFT_FILE)
        drift = orjson.loads(drift_path.read_bytes()) if drift_path else None
        rows = replace(rows, warnings=prediction.warnings, drift=drift)
    media_type, write = FORMATS[selection.format]
    headers = {}
    if selection.format != "json":
        headers = build_attachment_header(prediction or job, f"labels.{selection.format}")
    return Response(write(rows), media_type=media_type, headers=headers)
