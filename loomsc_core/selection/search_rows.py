"""The rows that a search sees.

Discrete values, near-duplicates and far rows all give perfectly clean cuts that explain nothing.
They are neutralized here, once, for every generator and for the criterion.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from loomsc_core.candidates.geometries import is_nearly_noiseless, is_raw_signal
from loomsc_core.candidates.space import SearchSpace
from loomsc_core.compute import linalg
from loomsc_core.compute.context import FitContext
from loomsc_core.config import SearchConfig
from loomsc_core.encoders.base import Features
from loomsc_core.factorization.views import ViewFactory
from loomsc_core.selection.far_groups import find_far_groups, get_min_group_size
from loomsc_core.training.train import TrainedFeatures

_MIN_ROWS, MAX_SEARCH_ROWS = 20, 8000  # Fewer rows only support a graph; more change few choices.
_MAX_DISCRETE_FEATURES = 1000  # Among more features, no single one decides a distance.
# Noise of this variance leaves a step of 1, or a change of category, under three deviations wide.
_STEP_VARIANCE, _ONE_HOT_VARIANCE_FRACTION, _MAX_VARIANCE_FRACTION = 1 / 8, 0.8, 0.5
_SPACING_ROWS = 200  # So sparse a sample rarely holds two near-duplicates.
_DUPLICATE_DISTANCE, _MIN_DUPLICATES = 0.05, 5  # The distance is relative to the usual spacing.
_MAX_REMOTENESS = 4  # Times the 98% quantile of the distances from the center.


@dataclass(frozen=True, slots=True)
class SearchRows:
    """A search space, and how it relates to the landmarks."""

    space: SearchSpace
    indices: Tensor  # The landmark of each search row; one with copies appears several times.
    far_groups: list[Tensor]  # Landmarks that are kept out of the search.


def prepare_search_rows(features: Features, views: ViewFactory, search: SearchConfig) -> SearchRows:
    """Select and dequantize the search rows.

    Parameters
    ----------
    features : Features
        Features Z of all landmarks.
    views : ViewFactory
        Views of those features.
    search : SearchConfig
        `n_clusters` and `min_cluster_size`.

    Returns
    -------
    SearchRows
        All landmarks, unchanged, where only graphs are cut.
    """
    values, context = features.values, views.context
    indices = torch.arange(len(values), device=context.device)
    is_small = len(values) < max(_MIN_ROWS, 2 * search.min_clusters)
    is_special = features.is_spatial or isinstance(features, TrainedFeatures)
    if is_small or is_special or is_raw_signal(features) or is_nearly_noiseless(features, views):
        return SearchRows(SearchSpace(features, views, values[0] * 0, True), indices, [])

    unique = _drop_near_duplicates(values, context)
    indices = unique if len(unique) >= max(_MIN_ROWS, 2 * search.min_clusters) else indices
    far_groups = [
        indices[group] for group in find_far_groups(values[indices], get_min_group_size(search))
    ]
    weights = torch.zeros_like(features.density).index_fill_(0, indices, 1) * features.density
    weights[torch.cat([indices[:0], *far_groups])] = 0
    remoteness = (values - views.center).norm(dim=1)
    weights *= remoteness <= _MAX_REMOTENESS * remoteness.quantile(0.98, interpolation="lower")
    indices = linalg.subsample_rows(torch.repeat_interleave(weights.long()), MAX_SEARCH_ROWS)

    selected = replace(features, values=values[indices], density=values.new_ones(len(indices)))
    variances = _estimate_rounding_variances(selected)
    if variances.any():
        noise = context.draw_normal("dequantization", *selected.values.shape) * variances.sqrt()
        views = ViewFactory(selected.values + noise, context)
    elif len(indices) < len(values) or features.density.max() > 1:
        views = ViewFactory(selected.values, context)
    else:
        selected = features  # Which keeps the decompositions that `views` has cached.
    return SearchRows(SearchSpace(selected, views, variances, False), indices, far_groups)


def _drop_near_duplicates(values: Tensor, context: FitContext) -> Tensor:
    """Return the indices of the rows that remain if each clump keeps one."""
    n, d = values.shape
    sample = linalg.subsample_rows(values, _SPACING_ROWS).double()
    spacing = torch.cdist(sample, sample).fill_diagonal_(torch.inf).amin(1).median()
    radius = _DUPLICATE_DISTANCE * spacing * (len(sample) / n) ** (1 / min(d, 10))
    order = (values.double() @ context.draw_normal("duplicates", d).double()).argsort(stable=True)
    is_new = torch.ones_like(order, dtype=torch.bool)
    is_new[1:] = values[order].diff(dim=0).norm(dim=1) > radius
    clumps = is_new.cumsum(0) - 1
    is_small = linalg.count_by_group(clumps, n)[clumps] < _MIN_DUPLICATES
    return order[is_new | is_small].sort().values


def _estimate_rounding_variances(features: Features) -> Tensor:
    """Return, per feature, the variance of the noise that blurs its distinct values."""
    values = features.values
    if features.kind != "table" or values.shape[1] > _MAX_DISCRETE_FEATURES:
        return values[0] * 0
    columns, variances = linalg.subsample_rows(values, 2000).numpy(force=True).T, []
    for column in columns:
        levels, counts = np.unique(column, return_counts=True)
        gaps = np.diff(levels) if 1 < len(levels) < len(column) / 2 else levels[1:] * 0
        below, above = np.r_[gaps[:1], gaps], np.r_[gaps, gaps[-1:]]
        steps = below.clip(max=above) if len(gaps) else 0
        # A level that occurs once, such as an outlier, shows no rounding.
        variances.append(
            _STEP_VARIANCE * ((counts - 1) * steps**2).sum() / (len(column) - len(levels) or 1)
        )
    totals = values.var(0, correction=0)
    result = values.new_tensor(variances).minimum(_MAX_VARIANCE_FRACTION * totals)
    if features.is_one_hot is None:
        return result
    return torch.where(features.is_one_hot, _ONE_HOT_VARIANCE_FRACTION * totals, result)
