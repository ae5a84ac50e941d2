"""The mixture route: k-means, and EM for Gaussian and latent-class models started from it."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from loomsc_core.candidates.base import Proposal, Request
from loomsc_core.candidates.space import SearchSpace
from loomsc_core.candidates.ward import run_ward_kmeans

# From responsibilities (n, k) and cluster sizes (k,) to log densities (n, k).
type Estimator = Callable[[Tensor, Tensor], Tensor]

_ITERATIONS, _DRAFT_ITERATIONS = 15, 8  # EM only adjusts the boundaries of its start.
_TIED_AXES, _FULL_AXES = 40, 16  # Wider covariance matrices overfit.
_MAX_EM_CLUSTERS = 100  # Beyond this, clusters have too few rows for EM to improve on k-means.
_RIDGE = 0.02  # A variance floor, relative to the data's variance.
_POOLED_WEIGHT, _PRIOR_ROWS = 0.05, 5  # Shrink each cluster's variances toward the pooled ones.


def generate_mixtures(space: SearchSpace, request: Request) -> Iterator[Proposal]:
    """Yield the partition of each mixture model that suits the features."""
    k, n_iterations = request.n_clusters, _DRAFT_ITERATIONS if request.is_draft else _ITERATIONS
    start = run_ward_kmeans(space, "exact", space.exact_points, k)
    if not request.is_draft or k > _MAX_EM_CLUSTERS:
        yield Proposal("mixture", "k-means", start)
    for variant, build_estimator in _MODELS.items() if k <= _MAX_EM_CLUSTERS else ():
        is_slow = request.is_draft and variant == "full covariance"
        if not is_slow and (variant != "latent class" or space.features.kind == "table"):
            estimate = space.memoize(variant, lambda build=build_estimator: build(space))  # type: ignore[misc]
            yield Proposal("mixture", variant, _run_em(estimate, start, k, n_iterations))
            space.context.report_progress()


def extract_indicators(values: Tensor, is_one_hot: Tensor) -> Tensor:
    """Undo the scaling of one-hot features: 1 for a row's category, and else or if missing 0."""
    columns = values[:, is_one_hot]
    low, high = columns.aminmax(dim=0)
    return (columns > low + 0.9 * (high - low)).float()


def _run_em(estimate: Estimator, labels: Tensor, k: int, n_iterations: int) -> Tensor:
    responsibilities = F.one_hot(labels, k).float()
    for _ in range(n_iterations):
        sizes = responsibilities.sum(0) + 1e-6
        scores = estimate(responsibilities, sizes).add_(sizes.log())
        # The clamp avoids denormal numbers, which are slow.
        responsibilities = scores.sub_(scores.amax(1, keepdim=True)).clamp_min_(-40).exp_()
        responsibilities /= responsibilities.sum(1, keepdim=True)
    return responsibilities.max(1).indices


def _take_axes(space: SearchSpace, n_axes: int) -> tuple[Tensor, Tensor]:
    """Return the leading coordinates, and the covariance floor that includes their rounding."""
    points, axes = space.exact_points[:, :n_axes].contiguous(), space.axes[:n_axes]
    ridge = _RIDGE * points.square().mean() * torch.eye(len(axes), device=axes.device)
    return points, ridge + (axes * space.noise_variances) @ axes.T


def _build_tied_gaussian(space: SearchSpace) -> Estimator:
    points, floor = _take_axes(space, _TIED_AXES)
    scatter = points.T @ points

    def estimate(responsibilities: Tensor, sizes: Tensor) -> Tensor:
        means = responsibilities.T @ points / sizes[:, None]
        covariance = (scatter - (means.T * sizes) @ means) / len(points) + floor
        weight = torch.linalg.solve_ex(covariance, means.T).result
        return torch.addmm(-0.5 * (weight * means.T).sum(0), points, weight)

    return estimate


def _build_full_gaussian(space: SearchSpace) -> Estimator:
    points, floor = _take_axes(space, _FULL_AXES)
    n, d = points.shape
    products = (points[:, :, None] * points[:, None]).flatten(1)

    def estimate(responsibilities: Tensor, sizes: Tensor) -> Tensor:
        means, counts = responsibilities.T @ points / sizes[:, None], sizes[:, None, None]
        scatters = (responsibilities.T @ products).view(-1, d, d)
        scatters = scatters - counts * means[:, :, None] * means[:, None]
        prior = _POOLED_WEIGHT * counts + d + 2
        covariances = (scatters + prior * scatters.sum(0) / n) / (counts + prior) + floor
        precisions = torch.linalg.inv_ex(covariances).inverse
        weight = (precisions @ means[:, :, None])[:, :, 0]
        bias = (weight * means).sum(1) + torch.linalg.slogdet(covariances).logabsdet
        linear_terms = torch.addmm(-0.5 * bias, points, weight.T)
        return linear_terms.addmm_(products, precisions.flatten(1).T, alpha=-0.5)

    return estimate


def _build_latent_class(space: SearchSpace) -> Estimator:
    """Columns are independent within a class: Gaussian if numeric, and else multinomial."""
    values, is_one_hot = space.features.values, space.features.is_one_hot
    if is_one_hot is None:
        is_one_hot = torch.zeros(values.shape[1], dtype=torch.bool, device=values.device)
    indicators = extract_indicators(values, is_one_hot)
    numbers = (values - values.mean(0))[:, ~is_one_hot]
    total_variances = numbers.square().mean(0)
    floor = _RIDGE * total_variances.clamp_min(0.05 * total_variances.nanmean())
    floor = floor.maximum(space.noise_variances[~is_one_hot]).clamp_min(1e-30)
    statistics = torch.cat([numbers, numbers.square(), indicators], 1)
    widths, prior = [numbers.shape[1]] * 2 + [indicators.shape[1]], indicators.mean(0) + 1e-9

    def estimate(responsibilities: Tensor, sizes: Tensor) -> Tensor:
        sums, squares, counts = (responsibilities.T @ statistics).split(widths, 1)
        means, sizes = sums / sizes[:, None], sizes[:, None]
        scatters = (squares - sums * means).clamp_min(0)
        pooled = scatters.sum(0) / len(numbers)
        variances = (scatters + _PRIOR_ROWS * pooled) / (sizes + _PRIOR_ROWS) + floor
        log_frequencies = ((counts + prior) / (sizes + 1)).log()
        weight = torch.cat([means / variances, -0.5 / variances, log_frequencies], 1)
        bias = -0.5 * (means.square() / variances + variances.log()).sum(1)
        return torch.addmm(bias, statistics, weight.T)

    return estimate


_MODELS: dict[str, Callable[[SearchSpace], Estimator]] = {
    "latent class": _build_latent_class,
    "tied covariance": _build_tied_gaussian,
    "full covariance": _build_full_gaussian,
}
