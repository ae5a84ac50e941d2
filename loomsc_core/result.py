"""The result files of a fit, readable without torch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic_core import to_json

from loomsc_core.report import Neighbor, Report
from loomsc_core.samples import Array

SHARPENING_EXPONENT = 4  # Suppresses weak coefficients, which mostly connect different clusters.


class Prediction(NamedTuple):
    """One value per sample in each array."""

    labels: Array  # −1 for an outlier under `outliers=separate`.
    confidence: Array
    second_labels: Array  # The next best cluster; −1 if there is none.
    outlier_scores: Array  # Above 1 for an outlier; NaN from a model of release 0.1.


@dataclass(frozen=True)
class Result:
    """What `LoomSC.explain` returns."""

    report: Report
    arrays: dict[str, Array]

    def save(self, directory: Path) -> list[Path]:
        """Write one file per part, so that a reader fetches only what it needs."""
        parts = self.report.model_dump(exclude={"resolved", "warnings", "summary"})
        for name, part in parts.items():
            (directory / f"{name}.json").write_bytes(to_json(part))
        for name, array in self.arrays.items():
            np.save(directory / f"{name}.npy", array)
        paths = [directory / f"{name}.json" for name in parts]
        return paths + [directory / f"{name}.npy" for name in self.arrays]

    def neighbors(self, index: int, count: int = 10) -> list[Neighbor]:
        """Return the `count` samples with the highest affinity to the row `index`."""
        return neighbors(self.arrays.__getitem__, index, count)


def neighbors(load_array: Callable[[str], Array], index: int, count: int) -> list[Neighbor]:
    """Find the samples with the highest affinity to one sample.

    Copies of a row count as one sample, represented by the first.

    Parameters
    ----------
    load_array : Callable[[str], Array]
        Returns the saved array `name.npy`, given `name`.
    index : int
        Input row number.
    count : int
        Maximum number of neighbors.

    Returns
    -------
    list[Neighbor]
        Neighbors by descending affinity.
    """
    position, offsets = load_array("position")[index], load_array("graph_offsets")
    if len(offsets) and offsets[position] < offsets[position + 1]:
        edges = slice(offsets[position], offsets[position + 1])
        neighbor_indices = load_array("graph_targets")[edges]
        affinities = load_array("graph_weights")[edges]
    elif len(offsets):
        neighbor_indices, affinities = _find_nearest_landmarks(load_array, position)
    else:
        factor = load_array("factor")
        neighbor_indices, affinities = np.arange(len(factor)), (factor @ factor[position]) ** 2
    selected = np.flatnonzero((neighbor_indices != position) & (affinities > 0))
    if len(selected) > count:
        selected = selected[np.argpartition(-affinities[selected], count)[:count]]
    selected = selected[np.argsort(-affinities[selected], kind="stable")]
    rows, labels = load_array("distinct")[neighbor_indices[selected]], load_array("labels")
    pairs = zip(rows.tolist(), affinities[selected].tolist(), strict=True)
    return [Neighbor(index=row, affinity=value, label=labels[row]) for row, value in pairs]


def _find_nearest_landmarks(
    load_array: Callable[[str], Array], position: int
) -> tuple[Array, Array]:
    """Return the edges that a sample outside the graph would have."""
    offsets, factor = load_array("graph_offsets"), load_array("factor")
    landmarks = np.flatnonzero(np.diff(offsets))
    rows = factor[np.append(landmarks, position)] * load_array("singular_values")
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-20)
    cosines = rows[:-1] @ rows[-1]
    similarities = (1 + cosines) / 2 if load_array("signed")[0] else np.abs(cosines)
    selected = np.argsort(-similarities)[: max(1, round(offsets[-1] / len(landmarks)))]
    weights = similarities[selected] ** SHARPENING_EXPONENT
    return landmarks[selected], weights / max(weights.sum(), 1e-30)
