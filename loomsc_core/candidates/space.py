"""The rows that the generators partition, and the structures that they share."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.linalg import compute_inner_products, normalize_rows
from loomsc_core.encoders.base import Features
from loomsc_core.factorization.views import ViewFactory
from loomsc_core.spectral.neighbors import find_euclidean_neighbors

_MAX_AXES = 100  # Further principal components add mostly noise to distances.
_MIN_CATEGORICAL_SHARE = 0.2
_MAX_NEIGHBORS = 15  # The most that any generator or the criterion reads.


class SearchSpace:
    """Search rows, with cached coordinates, neighbor lists and intermediate results.

    Parameters
    ----------
    features : Features
        Features of the search rows.
    views : ViewFactory
        Views of those features after dequantization.
    noise_variances : Tensor of shape (n_features,)
        The variance that dequantization added to each feature.
    is_graph_only : bool
        Whether Euclidean distances mislead, so that only graphs of views are cut.
    """

    def __init__(
        self, features: Features, views: ViewFactory, noise_variances: Tensor, is_graph_only: bool
    ) -> None:
        self.features, self.views, self.noise_variances = features, views, noise_variances
        self.is_graph_only, self.n_rows = is_graph_only, len(features.values)
        self._cache: dict[Hashable, Any] = {}

    @property
    def context(self) -> FitContext:
        return self.views.context

    def memoize[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the cached result for `key`, computing it on first use."""
        if key not in self._cache:
            self._cache[key] = compute()
        value: Value = self._cache[key]
        return value

    @cached_property
    def axes(self) -> Tensor:
        """Leading principal axes (n_axes, n_features), scaled to unit mean variance."""
        spectrum = self.views.centered_spectrum
        n_axes = min(_MAX_AXES, max(2, self.n_rows // 2))
        return spectrum.axes[:n_axes] / spectrum.deviations[:n_axes].square().mean().sqrt()

    @cached_property
    def points(self) -> Tensor:
        """Principal coordinates (n_rows, n_axes) of the dequantized features."""
        return self._project(self.views.values)

    @cached_property
    def exact_points(self) -> Tensor:
        """The same coordinates without the dequantization noise."""
        is_exact = self.views.values is self.features.values
        return self.points if is_exact else self._project(self.features.values)

    @cached_property
    def neighbors(self) -> tuple[Tensor, Tensor]:
        """Indices and distances (n_rows, n_neighbors) of the nearest `points`."""
        n_neighbors = min(_MAX_NEIGHBORS, max(4, self.n_rows // 10))
        indices, distances = find_euclidean_neighbors(self.points, n_neighbors, self.context)
        floor = 1e-3 * distances[:, -1].median() + torch.finfo(distances.dtype).eps
        return indices, distances + floor

    @cached_property
    def is_categorical(self) -> bool:
        """Whether categories make up so much of the variance that neighbors mostly share them."""
        is_one_hot, variances = self.features.is_one_hot, self.features.values.var(0, correction=0)
        if is_one_hot is None or self.is_graph_only:
            return False
        return bool((variances * is_one_hot).sum() > _MIN_CATEGORICAL_SHARE * variances.sum())

    def _project(self, values: Tensor) -> Tensor:
        points = compute_inner_products(values - values.mean(0), self.axes)
        return normalize_rows(points) if self.features.kind == "embedding" else points
