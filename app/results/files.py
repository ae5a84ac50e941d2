"""The stored files of a result. The command line uses this too, so it needs no server."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from pydantic import TypeAdapter

from app.results.ids import IdFile
from loomsc_core.errors import LoomError
from loomsc_core.explanations import ClusterExplanation
from loomsc_core.readers import IDS_FILE
from loomsc_core.report import Cluster
from loomsc_core.samples import Array

EXPLANATIONS_FILE = "explanations.json"
DRIFT_FILE = "drift.json"
ROWS_FILE = "rows.npy"  # Of a job on a part of its dataset: each sample's row there, ascending.
OUTLIER_LABEL, OUTLIER_NAME = -1, "Outliers"

_CLUSTERS, _EXPLANATIONS = TypeAdapter(list[Cluster]), TypeAdapter(list[ClusterExplanation])


def make_rerun_error(view: str) -> LoomError:
    """Return the error for a `view`, such as "a hierarchy", that release 0.1 did not store."""
    message = f"This result was stored by an earlier release, without {view}. Run the job again."
    return LoomError("rerun_required", message)


def make_default_explanation(label: int) -> ClusterExplanation:
    """Return the explanation of a cluster whose samples are not available."""
    return ClusterExplanation(label=label, name=f"Cluster {label}")


@dataclass(frozen=True)
class ResultFiles:
    """Read access to the result of a job or a prediction.

    Attributes
    ----------
    get_file : Callable[[str], Path]
        Returns the local path of a file by name. For a file that is not stored, it may raise
        FileNotFoundError, so `directory.joinpath` and `Storage.get_file` both qualify.
    row_count : int
        The number of samples.
    has_ids : bool
        Whether IDS_FILE is stored. Otherwise a sample's id is its row number.
    custom_names : Mapping[str, str]
        The names that the user set, by label as text.
    """

    get_file: Callable[[str], Path]
    row_count: int
    has_ids: bool
    custom_names: Mapping[str, str] = field(default_factory=dict)

    def find_file(self, name: str) -> Path | None:
        """Return the path of the file `name`, or None if it is not stored."""
        try:
            return self.get_file(name).resolve(strict=True)
        except FileNotFoundError:
            return None

    def load_array(self, name: str) -> Array:
        """Memory-map `name.npy`."""
        return _map_array(self.get_file(f"{name}.npy"))

    def find_array(self, name: str) -> Array | None:
        """Memory-map `name.npy`, or return None if it is not stored."""
        path = self.find_file(f"{name}.npy")
        return None if path is None else _map_array(path)

    def load_json(self, name: str) -> Any:
        """Parse `name.json`."""
        return orjson.loads(self.get_file(f"{name}.json").read_bytes())

    def open_ids(self) -> IdFile | None:
        """Return the stored ids, or None if they are row numbers."""
        return IdFile(self.get_file(IDS_FILE), self.row_count) if self.has_ids else None

    def read_ids(self, indices: Sequence[int]) -> list[str | int]:
        """Return the ids of the samples at `indices`."""
        id_file = self.open_ids()
        return id_file.read_rows(indices) if id_file else list(indices)

    def find_dataset_rows(self) -> Array | None:
        """Return each sample's row in the dataset, or None if that equals its index."""
        path = self.find_file(ROWS_FILE) if self.has_ids else None  # A split always has ids.
        return None if path is None else _map_array(path)

    def to_dataset_rows(self, indices: Sequence[int] | Array) -> Array:
        """Return the dataset's rows that hold the samples at `indices`."""
        rows, indices = self.find_dataset_rows(), np.asarray(indices, np.int64)
        return indices if rows is None else rows[indices]

    def load_clusters(self) -> list[Cluster]:
        """Return the clusters' statistics, by ascending label."""
        return _CLUSTERS.validate_json(self.get_file("clusters.json").read_bytes())

    def load_sizes(self) -> dict[int, int]:
        """Return the number of samples with each label, OUTLIER_LABEL included."""
        sizes = {cluster.label: cluster.size for cluster in self.load_clusters()}
        return sizes | {OUTLIER_LABEL: self.row_count - sum(sizes.values())}

    def load_explanations(self) -> dict[int, ClusterExplanation]:
        """Return the explanations by label, with generated names; defaults if none is stored."""
        if path := self.find_file(EXPLANATIONS_FILE):
            return {item.label: item for item in _EXPLANATIONS.validate_json(path.read_bytes())}
        return {item.label: make_default_explanation(item.label) for item in self.load_clusters()}

    def load_generated_names(self) -> dict[int, str]:
        """Return the generated names by label, without defaults such as "Cluster 3"."""
        return {label: x.name for label, x in self.load_explanations().items() if x.top_features}

    def load_names(self) -> dict[int, str]:
        """Return the current name of every label, OUTLIER_LABEL included."""
        explanations = self.load_explanations().items()
        names = {label: self.custom_names.get(str(label), x.name) for label, x in explanations}
        return names | {OUTLIER_LABEL: OUTLIER_NAME}


def _map_array(path: Path) -> Array:
    array: Array = np.load(path, mmap_mode="r")
    return array
