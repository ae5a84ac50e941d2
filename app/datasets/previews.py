"""The first rows of a dataset. The reading worker stores them, so the API loads no samples."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from app.context import Context
from app.datasets.schemas import MAX_PREVIEW_ROWS, Preview, PreviewColumn
from app.datasets.service import get_dataset_prefix
from app.db.models import Dataset
from app.storage.filenames import PREVIEW_FILE
from loomsc_core.readers import Reading, SourceTable

_MAX_COLUMNS = 200
_MAX_CELL_CHARACTERS = 500


def build_preview(location: Path | Callable[[str], Path], reading: Reading) -> Preview:
    """Return the preview of the saved dataset at `location`, or raise `not_a_table`."""
    table = SourceTable.open(location)
    all_names = table.column_names
    names = all_names[:_MAX_COLUMNS]
    roles = {column.name: column.reason for column in reading.set_aside}
    # `column_types` omits only numeric features.
    columns = [
        PreviewColumn(
            name=name,
            type=reading.column_types.get(name, None if name in roles else "numeric"),
            role=roles.get(name, "feature"),
        )
        for name in names
    ]
    records = table.read_rows(range(min(table.row_count, MAX_PREVIEW_ROWS)), names)
    rows = [[_shorten_cell(value) for value in record.values()] for record in records]
    return Preview(columns=columns, rows=rows, n_samples=table.row_count, n_columns=len(all_names))


def load_preview(context: Context, *, dataset: Dataset, limit: int) -> Preview:
    """Return the first `limit` rows, or raise `dataset_not_ready` or `not_a_table`."""
    get_file = partial(context.storage.get_file, get_dataset_prefix(dataset))
    try:
        preview = Preview.model_validate_json(get_file(PREVIEW_FILE).read_bytes())
    except FileNotFoundError:  # Images, or a dataset of an earlier release.
        preview = build_preview(get_file, Reading.model_validate(dataset.reading))
    return preview.model_copy(update={"rows": preview.rows[:limit]})


def _shorten_cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    return text if len(text) <= _MAX_CELL_CHARACTERS else f"{text[:_MAX_CELL_CHARACTERS]}…"
