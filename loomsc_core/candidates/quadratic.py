"""Candidates from the paper's quadratic affinity, at each width where the signal may end."""

from dataclasses import dataclass

import torch

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.decomposition import orthonormalize
from loomsc_core.compute.linalg import sum_by_group
from loomsc_core.config import SearchConfig
from loomsc_core.encoders.base import Features
from loomsc_core.factorization.views import View, ViewFactory
from loomsc_core.params import MAX_WIDTH
from loomsc_core.spectral.cuts import discretize_vectors
from loomsc_core.spectral.quadratic import QuadraticOperator
from loomsc_core.spectral.warm_start import PILOT_TOLERANCE, WIDE_GAP, sample_pilot
from loomsc_core.training.train import TrainedFeatures
from loomsc_core.validation import MAX_DIRECT_WIDTH

_MAX_AUTO_CLUSTERS, _MAX_AUTO_WIDTH = 120, 400  # Bound the pilot's cost while k is unknown.
_KERNEL_WIDTH, _MAX_FALLBACK_WIDTH = 20, 40  # Replace the default of 2k while k is unknown.
# The k-th eigenvalue that shows subspaces. Any data has some gap at k when the width is near k.
_MIN_EIGENVALUE, _MIN_NARROW_EIGENVALUE = 0.8, 0.97
_MIN_SAMPLES_PER_DIMENSION = 1.25  # Any d samples span a subspace of d dimensions.


@dataclass(frozen=True, slots=True)
class SubspaceFit:
    """The quadratic affinity of a pilot of the rows, at one width."""

    view: View
    gaps: dict[int, float]  # The eigengap at each number of clusters.
    n_clusters: int
    is_exact: bool  # Whether the spectrum shows independent subspaces.


def find_subspaces(
    features: Features, views: ViewFactory, search: SearchConfig
) -> SubspaceFit | None:
    """Evaluate the affinity of eq. 24 on a pilot of the rows, at a few widths.

    Its spectrum certifies independent subspaces (Proposition 4), so it needs no comparison with
    other candidates.

    Parameters
    ----------
    features : Features
        Features Z of the landmarks.
    views : ViewFactory
        Builds the factors.
    search : SearchConfig
        The user's constraints.

    Returns
    -------
    SubspaceFit or None
        The width with the widest eigengap. None unless it is certified or the user asked for it.
    """
    is_required = search.affinity == "quadratic"
    # Standardizing moves the origin, and exact relations among such columns mimic subspaces.
    may_hold = features.variant.encoder != "filters" and features.variant.scaling != "standard"
    if not is_required and not (may_hold and search.affinity == "auto"):
        return None
    fits = [
        _evaluate_width(x, search, views.context) for x in _list_projectors(features, views, search)
    ]
    fits = [fit for fit in fits if is_required or fit.is_exact]
    return max(fits, key=lambda fit: fit.gaps[fit.n_clusters], default=None)


def _list_projectors(features: Features, views: ViewFactory, search: SearchConfig) -> list[View]:
    is_required, is_auto = search.affinity == "quadratic", search.n_clusters == "auto"
    if is_required and isinstance(features, TrainedFeatures) and search.geometry != "affine":
        return [features.view]
    k, spectrum, context = search.min_clusters, views.linear_spectrum, views.context
    if search.geometry == "affine" or (search.geometry == "auto" and spectrum.rank < k):
        width = (_KERNEL_WIDTH if is_auto else 2 * k) if search.width == "auto" else search.width
        return [views.build_kernel_projector(width)] if is_required else []
    if search.width != "auto":
        is_usable = is_required or spectrum.rank >= search.width
        return [views.build_projector(search.width)] if is_usable else []
    # A width is tried if the signal appears to end there, well below the number of samples.
    widths = sorted({spectrum.find_last_spectral_gap(), spectrum.estimate_signal_rank()})
    max_width = min(2 * len(views.values) // 3, _MAX_AUTO_WIDTH if is_auto else max(100, 30 * k))
    max_width = min(max_width, MAX_DIRECT_WIDTH if search.solver == "direct" else MAX_WIDTH)
    projectors = [views.build_projector(width) for width in widths if k <= width <= max_width]
    if not is_required or any(_evaluate_width(x, search, context).is_exact for x in projectors):
        return projectors
    # Without subspaces, self-loops dominate the affinity of a wide factor.
    width = min(spectrum.estimate_signal_rank(), _MAX_FALLBACK_WIDTH) if is_auto else 2 * k
    return [views.build_projector(max(k, min(width, max_width)))]


def _evaluate_width(view: View, search: SearchConfig, context: FitContext) -> SubspaceFit:
    affinity = QuadraticOperator(orthonormalize(sample_pilot(view.rows).clone())[0])
    auto_limit = min(view.width, max(20, view.width // 2), _MAX_AUTO_CLUSTERS)
    max_clusters = auto_limit if search.n_clusters == "auto" else search.n_clusters
    eigenpairs = affinity.solve_tiled(max_clusters + 1, context, PILOT_TOLERANCE)
    values = eigenpairs.values.tolist() + [0.0] * max_clusters
    gaps = {k: values[k - 1] - values[k] for k in range(search.min_clusters, max_clusters + 1)}
    k = max(gaps, key=lambda k: gaps[k])
    # Independent subspaces give k eigenvalues near 1, then a drop to 2/(dimension + 2).
    is_narrow = affinity.width < 2 * k
    is_exact = k > 1 and gaps[k] >= WIDE_GAP and not (is_narrow and search.n_clusters == "auto")
    if is_exact := is_exact and values[k - 1] >= (
        _MIN_NARROW_EIGENVALUE if is_narrow else _MIN_EIGENVALUE
    ):
        labels = discretize_vectors(eigenpairs.vectors[:, :k], context)
        dimensions = sum_by_group(affinity.degrees, labels, k)
        is_exact = bool(
            (torch.bincount(labels) > _MIN_SAMPLES_PER_DIMENSION * dimensions + 1).all()
        )
    return SubspaceFit(view, gaps, k, is_exact)
