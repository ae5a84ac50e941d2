"""A completed fit, and its stored form, from which another level can be cut without the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from loomsc_core.compute.context import FitContext, FitLog
from loomsc_core.model.anchors import Anchors, Assessment
from loomsc_core.model.model import Model
from loomsc_core.model.scoring import Picks
from loomsc_core.report import Candidate, ScoredCandidate
from loomsc_core.result import Prediction
from loomsc_core.samples import Array
from loomsc_core.sampling.deduplication import RowIndex
from loomsc_core.spectral.eigensolver import Eigenpairs
from loomsc_core.spectral.graph import Graph


class SearchRecord(BaseModel):
    """What the search found, beside the labels."""

    has_structure: bool
    ranked_counts: list[Candidate]  # Empty unless the search chose this result's k.
    levels: list[Candidate]  # The same at every level of the hierarchy.
    tried: Sequence[ScoredCandidate]


@dataclass(frozen=True, slots=True)
class FitResult:
    """The model, and what the diagnostics need. Tensors have a row per distinct sample."""

    model: Model
    row_index: RowIndex
    landmark_indices: Array  # Among the distinct samples.
    landmark_features: Tensor
    factor: Tensor  # P
    singular_values: Tensor  # The sharpened affinity is built from P times these.
    signed: bool
    graph: Graph | None  # On the landmarks; None for the quadratic affinity.
    eigenpairs: Eigenpairs
    coordinates: Tensor  # Sketches.
    head_labels: Tensor
    assessment: Assessment
    record: SearchRecord
    log: FitLog

    @property
    def n_clusters(self) -> int:
        return len(self.model.numbering)

    @property
    def anchors(self) -> Anchors:
        assert self.model.anchors  # Only a model file of release 0.1 has none.
        return self.model.anchors

    @property
    def labels(self) -> Tensor:
        """Each sample's cluster, outlier or not, as its rank among the public labels."""
        return self.model.numbering.argsort().argsort()[self.assessment.labels]

    def build_prediction(self) -> Prediction:
        """Return the results of the input rows, in their order."""
        return Prediction(
            *(x[self.row_index.position] for x in self.model.publish(self.assessment))
        )


def assess_samples(
    anchors: Anchors, coordinates: Tensor, picks: Picks, context: FitContext
) -> Assessment:
    """Apply `anchors.assess` in chunks."""

    def assess_chunk(chunk: slice) -> Assessment:
        return anchors.assess(coordinates[chunk], Picks(*(x[chunk] for x in picks)))

    return Assessment(
        *context.map_chunks(len(coordinates), 4 * len(anchors.centroids), assess_chunk)
    )


def export_arrays(fit: FitResult) -> dict[str, Array]:
    """Return the arrays that `result.neighbors` and `restore_fit` read."""
    tensors = {name: getattr(fit, name) for name in ("factor", "singular_values", "coordinates")}
    tensors |= {
        f"eigen_{name}": getattr(fit.eigenpairs, name)
        for name in ("values", "vectors", "residuals")
    }
    tensors["head_labels"] = fit.head_labels.int()
    arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
    arrays |= {"position": fit.row_index.position, "distinct": fit.row_index.distinct}
    arrays |= {"landmarks": fit.landmark_indices, "signed": np.array([fit.signed])}
    arrays["record"] = np.frombuffer(fit.record.model_dump_json().encode(), np.uint8)
    if fit.graph is None:
        return arrays | {"graph_offsets": np.empty(0, np.int64)}
    sources, targets = (
        fit.landmark_indices[x.numpy(force=True)] for x in (fit.graph.sources, fit.graph.targets)
    )
    offsets, weights = np.searchsorted(sources, np.arange(len(fit.factor) + 1)), fit.graph.weights
    return arrays | {
        "graph_offsets": offsets,
        "graph_targets": targets,
        "graph_weights": weights.numpy(force=True),
    }


def restore_fit(model: Model, load_array: Callable[[str], Array]) -> FitResult:
    """Rebuild a stored fit for `recut_fit`, which fills in its assessment.

    Parameters
    ----------
    model : Model
        The fit's model, which must have anchors.
    load_array : callable
        Returns the saved array `name.npy` of its `Result`, given `name`.
    """

    def load_tensor(name: str) -> Tensor:
        return torch.as_tensor(np.array(load_array(name)), device=model.numbering.device)

    landmarks, offsets, graph = np.array(load_array("landmarks")), load_array("graph_offsets"), None
    if len(offsets):
        sources = np.arange(len(landmarks)).repeat(np.diff(offsets)[landmarks])
        ends = (sources, np.searchsorted(landmarks, load_array("graph_targets")))
        starts, targets = (torch.as_tensor(x, device=model.numbering.device) for x in ends)
        graph = Graph(starts, targets, load_tensor("graph_weights"), len(landmarks))
    coordinates, labels = load_tensor("coordinates"), load_tensor("head_labels").long()
    return FitResult(
        model,
        RowIndex(load_array("distinct"), load_array("position"), landmarks[:0]),
        landmarks,
        coordinates[load_tensor("landmarks")],
        load_tensor("factor"),
        load_tensor("singular_values"),
        bool(load_array("signed")[0]),
        graph,
        Eigenpairs(*(load_tensor(f"eigen_{name}") for name in ("values", "vectors", "residuals"))),
        coordinates,
        labels,
        Assessment(*[labels[:0]] * len(Assessment._fields)),
        SearchRecord.model_validate_json(load_array("record").tobytes()),
        FitLog(),
    )
