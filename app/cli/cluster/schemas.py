"""The input and output of `loomsc cluster`, for local and remote fits."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from app.cli.summaries import FitSummary
from loomsc_core.params import Params
from loomsc_core.readers import ReadOptions


@dataclass(frozen=True)
class ClusterRequest:
    """The validated command-line arguments."""

    source: str  # A path, or with a server also a URL to import.
    params: Params
    options: ReadOptions
    reference: str | None  # A model file, or with a server a job's id.
    name: str | None
    tags: str | None
    webhook_url: str | None

    @property
    def is_import(self) -> bool:
        return self.source.lower().startswith(("s3://", "file://"))

    @property
    def filename(self) -> str:
        return Path(self.source).absolute().name


@dataclass(frozen=True)
class ClusterResult:
    """A finished fit, and the functions that produce its files."""

    fit: FitSummary
    sample_shape: tuple[int, ...]
    encode_labels: Callable[[str, bool], bytes]  # Takes the format, and whether to add details.
    save_model: Callable[[Path], None]
    save_report: Callable[[Path], None]
    save_export: Callable[[Path], None]
