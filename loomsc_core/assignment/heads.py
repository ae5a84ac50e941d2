"""Heads: the last step of a model, from factor rows to a score per cluster."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from loomsc_core.compute import linalg
from loomsc_core.compute.context import FitContext
from loomsc_core.model.steps import Step
from loomsc_core.spectral.quadratic import evaluate_forms

_MAX_PROTOTYPES = 2048  # The head solves a dense system of this size.
_PROTOTYPES_PER_DIMENSION = 50  # Narrow factors need fewer, and each costs time for every sample.
_SAMPLES_PER_PROTOTYPE = 3  # Averaging smooths single mislabeled landmarks.
_RIDGE = 0.05  # Relative to a prototype's distance from its nearest one.


@dataclass
class SpectralHead(Step):
    """Embed any row exactly by eq. 31, and score it by distance to the k-means centroids."""

    forms: Tensor  # Already divided by √ν.
    centroids: Tensor

    def __call__(self, rows: Tensor) -> Tensor:
        embedding = evaluate_forms(linalg.normalize_rows(rows), self.forms)
        return self.score_embedding(linalg.normalize_rows(embedding))

    def score_embedding(self, embedding: Tensor) -> Tensor:
        """Return the scores (n, k) of unit spectral embeddings (n, k)."""
        return linalg.compute_squared_distances(embedding, self.centroids).mul_(-0.5)


@dataclass
class RbfHead(Step):
    """Interpolate cluster memberships between prototypes, each the mean of a few samples.

    The kernel is the distance itself, so there is no bandwidth to choose.
    """

    prototypes: Tensor
    weight: Tensor  # (clusters, prototypes)
    bias: Tensor
    signed: bool

    def __call__(self, rows: Tensor) -> Tensor:
        distances = _compute_distances(linalg.normalize_rows(rows), self.prototypes, self.signed)
        return linalg.compute_inner_products(distances, self.weight, self.bias)


def fit_rbf_head(
    rows: Tensor, labels: Tensor, memberships: Tensor, signed: bool, context: FitContext
) -> RbfHead:
    """Fit a radial basis function head to the landmarks' clusters.

    Parameters
    ----------
    rows : Tensor of shape (n, m)
        Unit factor rows.
    labels : Tensor of shape (n,)
        Cluster index of each row.
    memberships : Tensor of shape (n, k)
        Soft labels to reproduce.
    signed : bool
        Whether p and −p are distinct points.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    RbfHead
        The head.
    """
    max_prototypes = min(_MAX_PROTOTYPES, _PROTOTYPES_PER_DIMENSION * max(rows.shape[1], 12))
    fraction = min(1 / _SAMPLES_PER_PROTOTYPE, max_prototypes / len(rows))
    prototypes, prototype_indices, offset = [], labels.new_empty(len(rows)), 0
    for members in linalg.split_by_group(labels, memberships.shape[1]):
        context.report_progress()
        n_prototypes = max(2, round(fraction * len(members)))
        means, nearest = _fit_prototypes(rows[members], n_prototypes, signed)
        prototypes.append(means)
        prototype_indices[members], offset = offset + nearest, offset + len(means)
    used_indices, groups = prototype_indices.unique(return_inverse=True)
    centroids = torch.cat(prototypes)[used_indices]
    values = linalg.average_by_group(memberships, groups, len(used_indices))
    # The extra row makes the weights sum to zero, so that scores stay bounded far from the data.
    system = rows.new_ones((len(used_indices) + 1,) * 2, dtype=torch.float64)
    distances = _compute_distances(centroids, centroids, signed).fill_diagonal_(2)
    distances.diagonal().copy_(-_RIDGE * distances.amin(1) - 1e-5)
    system[:-1, :-1], system[-1, -1] = distances, 0
    solution = torch.linalg.solve(system, F.pad(values.double(), (0, 0, 0, 1))).float()
    return RbfHead(centroids, solution[:-1].T.contiguous(), solution[-1], signed)


def _fit_prototypes(rows: Tensor, max_rows: int, signed: bool) -> tuple[Tensor, Tensor]:
    """Run two steps of spherical k-means; return the means (zero if unused) and assignments."""
    means = linalg.subsample_rows(rows, max_rows)
    for _ in range(2):
        coefficients = linalg.compute_inner_products(rows, means)
        nearest = (coefficients if signed else coefficients.abs()).argmax(1, keepdim=True)
        aligned = rows if signed else rows * coefficients.gather(1, nearest).sign()
        means = linalg.normalize_rows(linalg.sum_by_group(aligned, nearest[:, 0], len(means)))
    return means, nearest[:, 0]


def _compute_distances(rows: Tensor, prototypes: Tensor, signed: bool) -> Tensor:
    """Return chord lengths if `signed`, and else sines of the angles between lines."""
    if rows.shape[1] <= 16:  # In few dimensions, float32 cosines cannot resolve neighbors.
        rows, prototypes = (linalg.normalize_rows(x.double()) for x in (rows, prototypes))
        cosines = rows @ prototypes.T
    else:
        cosines = linalg.compute_inner_products(rows, prototypes)
    one = cosines.new_ones(())
    squares = torch.addcmul(one, cosines, one if signed else cosines, value=-1, out=cosines)
    return squares.clamp_min_(0).sqrt_().float()
