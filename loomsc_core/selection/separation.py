"""How far a partition's clusters stand apart, measured on the neighbor lists.

Its two main terms are the partition's entropy, with each cluster's share discounted by how little
the cluster stands apart. So a cluster adds as much information as it is real, and k needs no
penalty of its own.
"""

from dataclasses import dataclass

import numpy as np

from loomsc_core.candidates.space import SearchSpace
from loomsc_core.samples import Array

_N_NEIGHBORS = 10
# An arbitrary cluster of s rows in D dimensions has a conductance near 0.4 (neighbors/s)^(1/D).
# One with 0.4 of that counts for 1/e.
_CONDUCTANCE_SCALE = 0.4 * 0.4
# Cuts are thin everywhere on a curve, and density is uninformative in many dimensions.
_CURVE_DIMENSION, _CLOUD_DIMENSION = 1.5, 4.5
_MAX_DENSITY_EXPONENT = 2  # A higher power of the distances would mostly amplify their noise.
_MODULARITY_WEIGHT = 0.3


@dataclass(frozen=True, slots=True)
class _Edges:
    indices: Array
    distances: Array
    core_distances: Array
    in_degrees: Array
    dimension: float  # The intrinsic one, by Levina and Bickel's estimator.


def score_separation(space: SearchSpace, labels: Array, k: int) -> float:
    """Return the density term, the cut term and a share of the modularity of `labels` (n,)."""
    edges = space.memoize("edges", lambda: _list_edges(space))
    sizes, n_neighbors = np.bincount(labels, minlength=k), edges.indices.shape[1]
    shares = sizes / len(labels)
    information = -shares * np.log(shares)
    sources, ranks = np.nonzero(labels[edges.indices] != labels[:, None])
    targets = edges.indices[sources, ranks]
    ends = labels[np.r_[sources, targets]]

    # A cluster's excess of mass: how much denser its rows are than its densest boundary edge.
    cores, saddles = edges.core_distances, np.full(k, np.inf, np.float32)
    edge_cores: Array = np.maximum(cores[sources], cores[targets])
    reach: Array = np.maximum(edge_cores, edges.distances[sources, ranks])
    np.minimum.at(saddles, ends, np.tile(reach, 2))
    density_ratios = (cores / saddles[labels]) ** min(edges.dimension, _MAX_DENSITY_EXPONENT)
    excess = np.bincount(labels, (1 - density_ratios).clip(0), k) / sizes

    volumes = sizes * n_neighbors + np.bincount(labels, edges.in_degrees, k)
    scales = _CONDUCTANCE_SCALE * (n_neighbors / sizes) ** (1 / edges.dimension)
    cleanliness = np.exp(-np.bincount(ends, minlength=k) / volumes / scales)
    cut_weight = np.interp(edges.dimension, [_CURVE_DIMENSION, _CLOUD_DIMENSION], [0, 1])

    cut_fraction = len(sources) / edges.indices.size / max(1 - shares @ shares, 1e-9)
    modularity = (1 - cut_fraction) * -np.expm1(-information.sum())
    return float(
        information @ (excess**2 + cut_weight * cleanliness) + _MODULARITY_WEIGHT * modularity
    )


def _list_edges(space: SearchSpace) -> _Edges:
    indices, distances = (x.numpy(force=True) for x in space.neighbors)
    ratios: Array = distances[:, -1:] / distances[:, :-1]
    log_ratios: Array = np.log(ratios)
    row_means: Array = log_ratios.mean(1)
    log_growth = np.median(row_means)
    indices, distances = indices[:, :_N_NEIGHBORS].copy(), distances[:, :_N_NEIGHBORS].copy()
    in_degrees = np.bincount(indices.ravel(), minlength=len(indices))
    return _Edges(indices, distances, distances.mean(1), in_degrees, 1 / max(log_growth, 0.02))
