"""Anchors: a few centroids per cluster, which measure how unusual a sample is.

They are also the leaves of the hierarchy, so another level only regroups them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from loomsc_core.compute.linalg import (
    compute_inner_products,
    compute_squared_distances,
    compute_squared_norms,
)
from loomsc_core.model.scoring import Picks
from loomsc_core.model.steps import Step

OUTLIER_THRESHOLD = 1.0  # A typical sample scores half of this.
_FAMILIARITY_EXPONENT = 8  # Confidence is halved at the threshold, and intact for typical samples.
_MAX_COORDINATE = 1e15  # Keeps squared distances finite in float32.


class Assessment(NamedTuple):
    """Per sample: two cluster indices, a confidence from 0 to 1, an outlier score, an anchor."""

    labels: Tensor
    second_labels: Tensor
    confidence: Tensor
    outlier_scores: Tensor
    leaves: Tensor


@dataclass
class Sketch(Step):
    """Reduce features to their leading principal coordinates and the norm of the remainder."""

    center: Tensor
    axes: Tensor | None  # None keeps every feature.

    def __call__(self, rows: Tensor) -> Tensor:
        offsets = (rows - self.center).clamp_(-_MAX_COORDINATE, _MAX_COORDINATE)
        if self.axes is None:
            return offsets
        coordinates = compute_inner_products(offsets, self.axes)
        remainder = compute_squared_norms(offsets) - compute_squared_norms(coordinates)
        return torch.cat([coordinates, remainder.clamp_min_(0).sqrt_()[:, None]], 1)


@dataclass
class Anchors(Step):
    """The anchors in sketch coordinates, and their merge tree."""

    centroids: Tensor  # (n_anchors, m)
    clusters: Tensor  # The head's cluster of each.
    inverse_radii: Tensor  # Of typical members; infinite for an anchor of outliers.
    support: Tensor  # How far other candidates agree on its members, from 0 to 1.
    typical_ratio: float  # Of distance to radius, for a median sample and at the threshold.
    outlier_ratio: float
    children: Tensor  # (n_anchors - 1, 2), in scipy's convention.
    heights: Tensor
    groups: Tensor | None = None  # Each anchor's cluster at another level than the head's.

    def assess(self, coordinates: Tensor, picks: Picks) -> Assessment:
        """Complete the head's output for samples with these sketch `coordinates` (n, m)."""
        labels, second, margins = picks
        distances = compute_squared_distances(coordinates, self.centroids).add_(1e-30).sqrt_()
        ratios = (distances * self.inverse_radii).amin(1)
        scores = (ratios - self.typical_ratio) / (self.outlier_ratio - self.typical_ratio)
        scores = (OUTLIER_THRESHOLD * (1 + scores) / 2).clamp_(0, 1e30)
        own_distances, leaves = distances.masked_fill(
            self.clusters != labels[:, None], torch.inf
        ).min(1)
        if self.groups is not None:
            labels = self.groups[leaves]
            other_distances, others = distances.masked_fill_(
                self.groups == labels[:, None], torch.inf
            ).min(1)
            second = torch.where(other_distances.isfinite(), self.groups[others], labels)
            margins = (1 - (own_distances / other_distances).square()).clamp_(0, 1)
        familiarity = 1 / (1 + (scores / OUTLIER_THRESHOLD) ** _FAMILIARITY_EXPONENT)
        return Assessment(
            labels, second, margins * self.support[leaves] * familiarity, scores, leaves
        )
