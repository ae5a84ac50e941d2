"""The same measurements on both kinds of affinity. Copies of a row count as one sample."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from loomsc_core.compute import linalg
from loomsc_core.compute.context import FitContext
from loomsc_core.compute.decomposition import find_nearest_orthonormal
from loomsc_core.fit_result import FitResult
from loomsc_core.spectral.eigensolver import Eigenpairs, find_leading_eigenpairs
from loomsc_core.spectral.graph import Graph
from loomsc_core.spectral.heatmap import HEATMAP_SAMPLE_SIZE
from loomsc_core.spectral.quadratic import QuadraticOperator, multiply_moments
from loomsc_core.spectral.warm_start import estimate_leading_forms, needs_warm_start

_EXTRA_EIGENVALUES = 10  # Reported beyond the k-th, to show the eigengap.
_SPECTRUM_ROWS, _CONNECTIVITY_ROWS, _DIMENSION_ROWS = 12_000, 600, 200  # Subsamples bound the cost.
_DIMENSION_ENERGY = 0.95  # A cluster's dimension is the number of axes with this much variance.
_TOLERANCE, _SAMPLED_TOLERANCE = 2e-3, 4e-2  # A subsample's own error exceeds the second.


@dataclass(frozen=True, slots=True)
class ClusterSpectrum:
    """The dimension and the low Laplacian spectrum of one cluster."""

    dimension: int
    connectivity: float
    next_eigenvalue: float  # Of its Laplacian.
    n_separable: int  # Samples on the smaller side of its weakest cut.
    n_measured: int  # Samples on both sides.

    @classmethod
    def from_eigenpairs(cls, dimension: int, eigenpairs: Eigenpairs | None) -> Self:
        if eigenpairs is None or len(eigenpairs.values) < 2:
            return cls(dimension, 0, 0, 0, 1)
        laplacian = (1 - eigenpairs.values).clamp_min(0).tolist()
        n_positive, n_rows = int((eigenpairs.vectors[:, 1] > 0).sum()), len(eigenpairs.vectors)
        n_separable = min(n_positive, n_rows - n_positive)
        return cls(dimension, laplacian[1], laplacian[-1], n_separable, n_rows)


class QuadraticAffinity:
    """Measures the affinity of eq. 24 on all distinct samples."""

    def __init__(self, fit: FitResult, context: FitContext) -> None:
        self.factor, self.labels, self.context = fit.factor, fit.labels, context
        self.known_values, self.n_clusters = fit.eigenpairs.values, fit.n_clusters
        self.operator = QuadraticOperator(self.factor)
        self.degrees = self.operator.degrees
        self.moments = self.operator.compute_moments(self.labels, fit.n_clusters)
        has_zero_degree = (self.operator.scale[:, 0] == 0).numpy(force=True)
        self.zero_count = int(fit.row_index.copy_counts[has_zero_degree].sum())
        self.self_share = float(self.degrees.square().sum() / self.degrees.sum().clamp_min(1e-30))
        indices = linalg.select_evenly_spaced(len(self.factor), HEATMAP_SAMPLE_SIZE, context.device)
        self.heatmap_affinity = QuadraticOperator(self.factor[indices])
        self.heatmap_labels = self.labels[indices]
        self.heatmap_rows = fit.row_index.distinct[indices.numpy(force=True)]
        self.sampled: dict[str, int] = {}

    def compute_eigenvalues(self) -> list[float]:
        known, factor, context = self.known_values, self.factor, self.context
        n_modes = max(len(known), self.n_clusters) + _EXTRA_EIGENVALUES
        if not needs_warm_start(factor):
            values = self.operator.solve_tiled(n_modes, self.context, _TOLERANCE).values
        else:
            sample = linalg.subsample_rows(factor, max(_SPECTRUM_ROWS, 50 * factor.shape[1]))
            affinity = QuadraticOperator(find_nearest_orthonormal(sample))
            start = estimate_leading_forms(factor, n_modes + 1, context)
            modes = affinity.compute_modes(n_modes, "implicit", context, start, _SAMPLED_TOLERANCE)
            values = modes.eigenpairs.values
            self.sampled["eigenvalues_past_k"] = len(sample)
        return [*known.tolist(), *values[len(known) :].clamp_max(known[-1]).tolist()]

    def sum_blocks(self) -> Tensor:
        return multiply_moments(self.moments)

    def compute_factor_gram(self) -> Tensor:
        return self.moments.double().sum(0)

    def measure_cluster(self, members: Tensor) -> ClusterSpectrum:
        # The trace of a subspace's block of the projector is its dimension.
        dimension = round(float(self.degrees[members].sum()))
        members = members[self.degrees[members] > 0]
        if len(members) < 2:
            return ClusterSpectrum.from_eigenpairs(dimension, None)
        rows = self.factor[linalg.subsample_rows(members, _CONNECTIVITY_ROWS)]
        affinity = linalg.compute_inner_products(rows, rows).square_()
        is_sample = len(rows) < len(members)
        if is_sample:  # Subsampling removes edges but no self-loops, so rescale those.
            affinity.diagonal().mul_(len(rows) / len(members))
            self.sampled["connectivity"] = len(rows)
        sqrt_degrees = affinity.sum(1).sqrt().clamp_min(1e-18)
        affinity.div_(sqrt_degrees).div_(sqrt_degrees[:, None])
        floor, tolerance = (-0.1, _SAMPLED_TOLERANCE) if is_sample else (0, _TOLERANCE)
        eigenpairs = find_leading_eigenpairs(
            affinity.matmul, sqrt_degrees, 3, self.context, floor=floor, tolerance=tolerance
        )
        return ClusterSpectrum.from_eigenpairs(dimension, eigenpairs)


class SharpenedAffinity:
    """Measures the sparse graph on the landmarks."""

    def __init__(self, fit: FitResult, graph: Graph, context: FitContext) -> None:
        self.fit, self.context = fit, context
        self.heatmap_affinity = self.graph = graph
        self.heatmap_labels = self.labels = fit.labels[context.to_tensor(fit.landmark_indices)]
        self.heatmap_rows = fit.row_index.distinct[fit.landmark_indices]
        self.degrees, self.zero_count, self.self_share = graph.degrees, 0, 0.0
        names = ("eigenvalues", "degrees", "block_affinity", "connectivity", "conductance")
        self.sampled = dict.fromkeys(
            names if graph.n_nodes < len(fit.factor) else (), graph.n_nodes
        )

    def compute_eigenvalues(self) -> list[float]:
        values, n_modes = self.fit.eigenpairs.values, self.fit.n_clusters + _EXTRA_EIGENVALUES
        if len(values) <= self.fit.n_clusters < self.graph.n_nodes:  # At a finer level.
            values = self.graph.compute_eigenpairs(n_modes, self.context).values
        return values[:n_modes].tolist()

    def sum_blocks(self) -> Tensor:
        return self.graph.sum_blocks(self.labels, self.fit.n_clusters)

    def compute_factor_gram(self) -> Tensor:
        return linalg.compute_gram(self.fit.factor)

    def measure_cluster(self, members: Tensor) -> ClusterSpectrum:
        rows = self.fit.landmark_features[linalg.subsample_rows(members, _DIMENSION_ROWS)]
        rows = rows - rows.mean(0)
        products = linalg.compute_inner_products(rows, rows).double()
        energies = torch.linalg.eigvalsh(products).flip(0).clamp_min(0)
        dimension = int((energies.cumsum(0) - energies < _DIMENSION_ENERGY * energies.sum()).sum())
        # An isolated member would make the connectivity 0, whatever the others' is.
        subgraph = self.graph.extract_subgraph(members)
        subgraph = subgraph.extract_subgraph(subgraph.sources.unique())
        eigenpairs = subgraph.compute_eigenpairs(3, self.context) if subgraph.n_nodes > 1 else None
        return ClusterSpectrum.from_eigenpairs(dimension, eigenpairs)


type Affinity = QuadraticAffinity | SharpenedAffinity
