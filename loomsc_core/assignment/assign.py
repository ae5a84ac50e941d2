"""The assignment stage: fit a head, and label every distinct sample with it."""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from loomsc_core.assignment.heads import SpectralHead, fit_rbf_head
from loomsc_core.assignment.labels import assign_zero_degrees
from loomsc_core.compute.context import FitContext
from loomsc_core.compute.decomposition import orthonormalize
from loomsc_core.compute.linalg import count_by_group, normalize_rows, subsample_rows
from loomsc_core.errors import InputError, LoomError
from loomsc_core.model.scoring import Picks, pick_labels
from loomsc_core.model.steps import Linear, Step
from loomsc_core.sampling.landmarks import Landmarks
from loomsc_core.selection.clustering import Clustering, Partition
from loomsc_core.spectral.eigensolver import Eigenpairs
from loomsc_core.spectral.kmeans import fit_kmeans, run_lloyd
from loomsc_core.spectral.quadratic import EXACT_TOLERANCE, QuadraticOperator
from loomsc_core.spectral.warm_start import compute_warm_start, needs_warm_start

_MAX_RESIDUAL, _MIN_EIGENVALUE = 2e-3, 1e-7  # The tolerances of eq. 53.
_WIDE_GAP_TOLERANCE = 1e-3  # An eigenvalue's error is about residual² / gap: here below 1e-5.
_RESTART_ROWS = 5000  # k-means restarts on a subsample, and only the best run continues on all.


@dataclass(frozen=True, slots=True)
class HeadFit:
    """A fitted head, and its output on the distinct samples."""

    head: Step
    picks: Picks  # The label is −1 for a zero degree.
    eigenpairs: Eigenpairs
    solver: str


@dataclass(frozen=True, slots=True)
class Assignment:
    """The clusters of all distinct samples, in the canonical order."""

    picks: Picks  # The head's cluster indices.
    factor: Tensor  # P
    singular_values: Tensor  # The sharpened affinity is built from P times these.
    projection: list[Step]  # From features to the head's input.
    head_fit: HeadFit
    latent_centroids: Tensor


def assign_clusters(
    rows: Tensor,
    landmarks: Landmarks,
    clustering: Clustering,
    solver: str,
    context: FitContext,
) -> Assignment:
    """Label every distinct sample.

    A clustering with a partition is extended by a head that learns its labels. Otherwise the
    quadratic affinity is solved on all samples.

    Parameters
    ----------
    rows : Tensor of shape (n_distinct, width)
        Result of `project_samples`; overwritten with P.
    landmarks : Landmarks
        Samples on which the model is fitted.
    clustering : Clustering
        Selected clustering of the landmarks.
    solver : str
        Eigensolver of the quadratic affinity, or "auto".
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    Assignment
        Labels, the factor and the fitted parts of the model.
    """
    projection = clustering.view.steps
    with context.enter_stage("clustering", 0.9):
        if clustering.partition is None:
            factor, singular_values, weight = orthonormalize(rows)
            projection = [*projection, Linear(weight)]
            fit = solve_quadratic(factor, clustering.n_clusters, solver, context)
        else:
            fit = extend_partition(rows, clustering, clustering.partition, context)
            factor, singular_values, _ = orthonormalize(rows)
        labels, centroids = assign_zero_degrees(
            fit.picks.labels, fit.picks.margins, landmarks, clustering
        )
    return Assignment(
        fit.picks._replace(labels=labels), factor, singular_values, projection, fit, centroids
    )


def solve_quadratic(factor: Tensor, k: int, solver: str, context: FitContext) -> HeadFit:
    """Run Algorithm 2 on all samples.

    Parameters
    ----------
    factor : Tensor of shape (n, m)
        Sample factor P.
    k : int
        Number of clusters.
    solver : str
        "direct", "implicit", "tiled" or "auto".
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    HeadFit
        A spectral head and its labels.
    """
    affinity, is_warm = QuadraticOperator(factor), k > 1 and needs_warm_start(factor)
    solver = affinity.select_solver(k, is_warm=is_warm) if solver == "auto" else solver
    start = compute_warm_start(affinity, k, context) if is_warm and solver == "implicit" else None
    tolerance = _WIDE_GAP_TOLERANCE if start is not None and len(start) == k else EXACT_TOLERANCE
    modes = affinity.compute_modes(k, solver, context, start, tolerance)
    values, has_degree = modes.eigenpairs.values, affinity.scale[:, 0] > 0
    if len(values) < k or values[-1] <= _MIN_EIGENVALUE:
        message = f"The quadratic affinity of this data holds fewer than {k} clusters. "
        message += "Lower n_clusters, or leave affinity and geometry at auto."
        raise InputError("too_many_clusters", message, "n_clusters")
    if not modes.eigenpairs.residuals.max() <= _MAX_RESIDUAL:
        raise LoomError("not_converged", "The eigensolver did not converge; try another width.")
    embedding = normalize_rows(modes.eigenpairs.vectors[has_degree])
    _, centroids = fit_kmeans(subsample_rows(embedding, max(_RESTART_ROWS, 20 * k)), k, context)
    nearest, centroids = run_lloyd(embedding, centroids, context)
    head = SpectralHead(modes.forms / values.sqrt()[:, None, None], centroids)
    scores = factor.new_zeros((len(factor), k))
    scores[has_degree] = head.score_embedding(embedding)
    picks = pick_labels(scores)
    picks.labels.fill_(-1)[has_degree] = nearest
    return HeadFit(head, picks, modes.eigenpairs, solver)


def extend_partition(
    rows: Tensor, clustering: Clustering, partition: Partition, context: FitContext
) -> HeadFit:
    """Fit a head to the landmarks' labels, and label all rows with it, as `predict` will.

    Parameters
    ----------
    rows : Tensor of shape (n, m)
        Factor rows of all distinct samples.
    clustering : Clustering
        Selected clustering of the landmarks.
    partition : Partition
        The labels of the landmarks.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    HeadFit
        A radial basis function head and its labels.
    """
    view = clustering.view
    landmark_rows = normalize_rows(view.rows)

    def fit_head(memberships: Tensor) -> HeadFit:
        head = fit_rbf_head(landmark_rows, partition.labels, memberships, view.signed, context)
        chunks = (len(rows), len(head.prototypes), lambda x: pick_labels(head(rows[x])))
        picks = Picks(*context.map_chunks(*chunks, tracks_progress=True))
        return HeadFit(head, picks, partition.eigenpairs, "implicit")

    fit = fit_head(partition.memberships)
    # Soft memberships can leave a cluster of 1 or 2 samples empty; refit on one-hot labels.
    if not count_by_group(fit.picks.labels, clustering.n_clusters).all():
        fit = fit_head(F.one_hot(partition.labels, clustering.n_clusters).float())
    fit.picks.labels[~rows.any(1)] = -1
    return fit
