"""Whether the data has more than one mode. Any one of several tests is enough."""

from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from loomsc_core.candidates import geometries
from loomsc_core.candidates.graphs import GraphFamily
from loomsc_core.candidates.space import SearchSpace
from loomsc_core.candidates.ward import run_ward_kmeans
from loomsc_core.compute import linalg
from loomsc_core.config import SearchConfig
from loomsc_core.factorization.views import View, ViewFactory
from loomsc_core.samples import Array

_MIN_ROWS = 6
_MIN_CORRELATION_Z = 5.5  # Beyond chance for a million pairs of features.
# The largest values seen on about 100 unimodal clouds (uniform, skewed, heavy-tailed) were 3.7,
# and 2.7 for tables. Other features are close to Gaussian when they have no structure.
_MIN_VALLEY_Z, _MIN_TABLE_CONTRAST, _MIN_CONTRAST = 3.9, 2.8, 1.8
_MIN_COPULA_COLUMNS, _MAX_KURTOSIS_Z = 5, -2.4  # The lowest on those clouds was −1.7.
_VALLEY_LEVELS, _VALLEY_BINS, _VALLEY_AXES = (2, 3, 5), (6, 10, 16, 32), 20
_NULL_ROWS, _NULL_MODES = 1500, 24


def detect_structure(space: SearchSpace) -> bool:
    """Return False if the search rows could be one cloud of any shape."""
    return space.memoize("structure", lambda: _run_tests(space))


def _run_tests(space: SearchSpace) -> bool:
    if space.n_rows < _MIN_ROWS:
        return False
    if not space.is_graph_only and any(
        test(space) for test in (_has_dependent_category, _has_valley, _has_flat_copula)
    ):
        return True
    is_table = space.features.kind == "table" and not space.is_graph_only
    if is_table and len(space.axes) == 1:  # A graph on a line breaks at every chance gap.
        return False
    views = space.views.subsample(_NULL_ROWS)
    if is_table:  # Independent heavy tails would make arms, which a graph takes for clusters.
        low, high = views.values.quantile(views.values.new_tensor([0.1, 0.9]), 0)
        scales = (high - low).clamp_min(1e-3 * (high - low).max() + 1e-30) / 2
        views = ViewFactory(
            ((views.values - views.center) / scales).asinh() * scales, space.context
        )
    candidates = geometries.list_views(space.features, views, SearchConfig(), 3)
    if geometries.is_nearly_noiseless(space.features, views):
        candidates += geometries.list_subspace_views(views, SearchConfig(), 3)
    threshold = _MIN_TABLE_CONTRAST if is_table else _MIN_CONTRAST
    return any(
        _compute_contrast(views, x, space.features.is_spatial) > threshold for x in candidates
    )


def _has_dependent_category(space: SearchSpace) -> bool:
    """Categories have no modes. One that predicts another column defines groups."""
    values, sources = space.features.values, space.features.source_columns
    if sources is None or not space.noise_variances.any():
        return False
    low, high = values.aminmax(dim=0)
    is_binary = ((values == low) | (values == high)).all(0)
    if space.features.is_one_hot is not None:
        is_binary |= space.features.is_one_hot
    is_binary &= (values > (low + high) / 2).sum(0).clamp(max=(values < high).sum(0)) >= 0.05 * len(
        values
    )
    columns = linalg.normalize_rows((values - values.mean(0)).T)
    correlations = (columns[is_binary] @ columns.T).abs() * (sources[is_binary, None] != sources)
    return bool((correlations * len(values) ** 0.5 > _MIN_CORRELATION_Z).any())


def _has_flat_copula(space: SearchSpace) -> bool:
    """Detect overlapping groups that differ in many columns at once.

    With each column mapped to normal scores, the first principal component of one cloud is normal
    or heavy-tailed, whatever its marginals. Groups give it a negative excess kurtosis.
    """
    values = linalg.subsample_rows(space.views.values, _NULL_ROWS)
    values = values[:, values.std(0) > 0.3 * values.std(0).median()]
    n, d = values.shape
    if space.features.kind != "table" or not _MIN_COPULA_COLUMNS <= d <= n:
        return False
    scores = torch.special.ndtri((values.argsort(dim=0, stable=True).argsort(0) + 1) / (n + 1))
    component = scores @ linalg.decompose_symmetric(linalg.compute_gram(scores))[1][:, 0].float()
    kurtosis = float(component.pow(4).mean() / component.square().mean().square()) - 3
    return bool(kurtosis * (n / 24) ** 0.5 < _MAX_KURTOSIS_Z)


def _has_valley(space: SearchSpace) -> bool:
    """Test the lines between k-means centroids for a dip in the histogram."""
    # On more axes than a tenth of the rows, k-means finds a valley in pure noise.
    n_axes = min(_VALLEY_AXES, max(2, space.n_rows // 10))
    points, axes = space.points[:, :n_axes], space.axes[:n_axes]
    for k in _VALLEY_LEVELS:
        labels = run_ward_kmeans(space, "exact", space.exact_points, k)
        centroids = linalg.average_by_group(points, labels, k)
        directions = linalg.normalize_rows(
            torch.stack([a - b for a, b in combinations(centroids, 2)])
        )
        rounding = ((directions @ axes).square() @ space.noise_variances).sqrt().tolist()
        for projection, deviation in zip(
            (directions @ points.T).numpy(force=True), rounding, strict=True
        ):
            if _measure_valley(projection, deviation) > _MIN_VALLEY_Z:
                return True
    return False


def _measure_valley(values: Array, rounding_deviation: float) -> float:
    """Return the z-score of the deepest dip below the lower of the peaks on its two sides."""
    low, high = np.quantile(values, [0.005, 0.995])
    depth = 0.0
    for n_bins in _VALLEY_BINS:
        if (high - low) / n_bins > 2 * rounding_deviation or n_bins == _VALLEY_BINS[0]:
            roots = np.sqrt(
                np.histogram(values, n_bins, (low, high + 1e-3 * (high - low) + 1e-6))[0] + 3 / 8
            )
            peaks = np.minimum(
                np.maximum.accumulate(roots), np.maximum.accumulate(roots[::-1])[::-1]
            )
            depth = max(depth, (peaks - roots).max())
    return depth * 2**0.5  # The root of a Poisson count has the variance ¼.


def _compute_contrast(views: ViewFactory, view: View, is_spatial: bool) -> float:
    """Return how much weaker the graph's bottlenecks are than a Gaussian's of equal covariance."""
    n, spectrum, context = len(view.rows), views.centered_spectrum, views.context
    n_neighbors = (9 if n > 500 else 7) if is_spatial else min(24, max(6, n // 25))
    n_neighbors, n_modes = min(n_neighbors, max(2, n // 4)), min(_NULL_MODES, max(4, n // 5))
    coordinates = context.draw_normal("null", n, spectrum.rank) * spectrum.deviations
    gaussian = linalg.compute_inner_products(coordinates, spectrum.axes.T) + views.center
    null_view = ViewFactory(gaussian, context).get_view(view.geometry, view.width)

    def compute_laplacian(view: View, density: Tensor) -> Tensor:
        family = GraphFamily(view, density, n_neighbors, context)
        return (1 - family.get_eigenpairs(n_neighbors, n_modes).values[1:]).clamp_min(0) + 1e-4

    null = compute_laplacian(null_view, torch.ones_like(views.density))
    return float((null / compute_laplacian(view, views.density)).max())
