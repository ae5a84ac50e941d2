"""Landmarks: the bounded subset of samples on which a model is selected and fitted."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.linalg import select_evenly_spaced
from loomsc_core.config import FitConfig
from loomsc_core.params import Auto
from loomsc_core.samples import Array, Samples
from loomsc_core.sampling.deduplication import RowIndex
from loomsc_core.validation import compute_landmark_limit

_MIN_GRAPH_ROWS = 10  # With no more distinct rows, a neighbor graph is uninformative.
_MIN_MEAN_COPIES = 5  # If so few rows repeat this often, each is a cluster.


@dataclass(frozen=True, slots=True)
class Landmarks:
    """The landmark samples, in the canonical order."""

    samples: Samples
    indices: Array  # Among the distinct samples.
    density: Tensor  # The number of samples that each represents.
    implied_n_clusters: int | Auto = "auto"

    def take(self, positions: Tensor) -> Self:
        """Return the landmarks at these ascending positions."""
        if len(positions) == len(self.indices):
            return self
        rows = positions.numpy(force=True)
        return replace(
            self,
            samples=self.samples[rows],
            indices=self.indices[rows],
            density=self.density[positions],
        )


def select_landmarks(
    samples: Samples, row_index: RowIndex, config: FitConfig, context: FitContext
) -> Landmarks:
    """Select evenly spaced distinct samples.

    Parameters
    ----------
    samples : Samples of shape (n_samples, ...)
        Input samples, one per row.
    row_index : RowIndex
        Mapping between input rows and distinct samples.
    config : FitConfig
        Gives `use_all_rows` and the number of clusters.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    Landmarks
        At most `compute_landmark_limit` landmarks, unless all rows are requested.
    """
    n_distinct, n_samples = len(row_index.distinct), samples.shape[0]
    indices = np.arange(n_distinct)
    if not config.use_all_rows:
        if n_distinct > max(_MIN_GRAPH_ROWS, config.search.min_clusters):
            indices = np.delete(indices, row_index.zero_index)  # Usually a missing record.
        limit = compute_landmark_limit(n_samples, int(samples.size))
        indices = indices[select_evenly_spaced(len(indices), limit, torch.device("cpu")).numpy()]
    is_discrete = n_distinct <= _MIN_GRAPH_ROWS and n_samples >= _MIN_MEAN_COPIES * n_distinct
    rows, density = row_index.distinct[indices], context.to_tensor(row_index.density[indices])
    return Landmarks(samples[rows], indices, density, n_distinct if is_discrete else "auto")


def add_landmarks(
    landmarks: Landmarks, indices: Array, samples: Samples, row_index: RowIndex, context: FitContext
) -> Landmarks:
    """Return the landmarks with the distinct samples `indices` among them."""
    indices = np.union1d(landmarks.indices, indices)
    density = context.to_tensor(row_index.density[indices])
    return replace(
        landmarks, samples=samples[row_index.distinct[indices]], indices=indices, density=density
    )
