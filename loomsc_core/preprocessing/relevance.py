"""Feature relevance without labels.

Clusters make columns depend on each other, so a column that is independent of all others and has
one mode only adds noise to the distances.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri

from loomsc_core.preprocessing.columns import Variable
from loomsc_core.preprocessing.distributions import MULTIMODAL_DENSITY, Distributions
from loomsc_core.samples import Array

MAX_TESTED_COLUMNS = 250  # The test is quadratic in the columns, and wider data averages noise out.
_MIN_ROWS = 100  # With fewer, the test misses most dependence.
_MAX_BINS, _ROWS_PER_CELL = 8, 12  # Quantile bins per column; expected rows per pair of bins.
_MIN_LEVEL_ROWS = 5  # The chi-square approximation fails for rarer levels, so they are merged.
_SIGNIFICANCE = 0.02  # Of all pairs together.
_SCORE_MARGIN = 0.3  # In standard errors, for the tails of the normal approximations.
_MAX_RELEVANT_FRACTION = 0.95  # The few other columns are then as likely to be misses of the test.
_MIN_DIFFUSE_COLUMNS = 6  # Fewer cannot hide a dependence that is spread over many pairs.
_MAX_SHAPE_COLUMNS, _MAX_SHAPE_ROWS = 3, 1000  # Nearest neighbors reveal thin shapes in so few.
_MIN_SHAPE_SCORE = 4  # In standard errors.
_LOG_DISTANCE_DEVIATION = 1.5  # Of log(neighbor distance^d) per row, measured on uniform points.


def find_irrelevant_columns(variables: Sequence[Variable], rng: np.random.Generator) -> set[int]:
    """Find the columns that depend on no other and are not multimodal.

    Parameters
    ----------
    variables : Sequence[Variable]
        The non-constant series of the columns, over the same rows.
    rng : np.random.Generator
        Breaks ties between equal values.

    Returns
    -------
    set[int]
        Input column indices; empty if no column is relevant or the test has no power.
    """
    if len(variables) < 2 or len(variables[0].values) < _MIN_ROWS:
        return set()
    values = np.stack([variable.values for variable in variables], 1)
    is_ordered = np.array([variable.is_ordered for variable in variables])
    bins = np.stack([_assign_bins(variable) for variable in variables], 1)
    threshold = _SCORE_MARGIN - ndtri(_SIGNIFICANCE / len(variables) ** 2)
    is_relevant = (_compute_pair_scores(bins) > threshold).any(1)
    is_relevant |= [variable.is_required for variable in variables]
    distributions = Distributions.from_values(values)
    is_relevant |= is_ordered & distributions.detect_valleys(MULTIMODAL_DENSITY, len(variables))
    if is_ordered.sum() >= _MIN_DIFFUSE_COLUMNS:
        is_relevant[is_ordered] |= _detect_diffuse_dependence(
            bins[:, is_ordered], ~is_relevant[is_ordered], threshold
        )
    if is_ordered.all() and len(variables) <= _MAX_SHAPE_COLUMNS and is_relevant.any():
        for index in np.flatnonzero(~is_relevant).tolist():
            is_relevant[index] = _compute_shape_score(values, index, rng) > _MIN_SHAPE_SCORE
    if not is_relevant.any() or is_relevant.mean() > _MAX_RELEVANT_FRACTION:
        return set()
    relevant = {variables[index].column for index in np.flatnonzero(is_relevant).tolist()}
    return {variable.column for variable in variables} - relevant


def _assign_bins(variable: Variable) -> Array:
    """Return consecutive bin numbers from 0, and −1 for a missing value."""
    is_observed = ~np.isnan(variable.values)
    values = variable.values[is_observed]
    levels, bins, counts = np.unique(values, return_inverse=True, return_counts=True)
    n_bins = int(np.clip(np.sqrt(len(values) / _ROWS_PER_CELL), 2, _MAX_BINS))
    if variable.is_ordered and len(levels) > n_bins:
        midranks = np.cumsum(counts) - counts / 2
        bins = (midranks * n_bins / len(values)).astype(int)[bins]
    else:
        bins = np.where(counts[bins] < _MIN_LEVEL_ROWS, len(levels), bins)
    result = np.full(len(is_observed), -1)
    result[is_observed] = np.unique(bins, return_inverse=True)[1]
    return result


def _score_chi_square(statistics: Array, degrees: Array) -> Array:
    """Convert chi-square statistics to standard normal scores (Wilson and Hilferty)."""
    variance = 2 / (9 * degrees)
    return np.asarray((np.cbrt(statistics / degrees) - 1 + variance) / np.sqrt(variance))


def _compute_pair_scores(bins: Array) -> Array:
    """Return the chi-square test's score (d, d) of each pair, on the rows that have both."""
    sizes = bins.max(0) + 1
    owners, starts = np.arange(len(sizes)).repeat(sizes), np.cumsum(sizes) - sizes
    indicators = np.zeros((len(bins), len(owners) + 1), np.float32)
    np.put_along_axis(indicators, np.where(bins < 0, len(owners), bins + starts), 1, axis=1)
    observed = (indicators.T @ indicators)[:-1, :-1]
    margins = np.add.reduceat(observed, starts, 1)
    totals = np.add.reduceat(margins, starts, 0).clip(1)
    expected = margins[:, owners] * margins[:, owners].T / totals[owners][:, owners]
    # Flooring the expected count keeps a chance match of two rare levels from being significant.
    terms = (observed - expected) ** 2 / expected.clip(1)
    statistics = np.add.reduceat(np.add.reduceat(terms, starts, 0), starts, 1)
    scores = _score_chi_square(statistics, np.outer(sizes - 1, sizes - 1).clip(1))
    np.fill_diagonal(scores, 0)
    return scores


def _detect_diffuse_dependence(bins: Array, is_candidate: Array, threshold: float) -> Array:
    """Return which columns correlate weakly with many others, as in a union of subspaces."""
    is_observed = bins >= 0
    centered = (bins - bins.clip(0).sum(0) / is_observed.sum(0)) * is_observed
    centered /= np.linalg.norm(centered, axis=0).clip(1e-9)
    squares = (centered.T @ centered) ** 2
    n_others, sums = len(squares) - 1, squares.sum(1) - squares.diagonal()
    # Correlated predictors count as fewer degrees of freedom (Satterthwaite).
    degrees = n_others**2 / (squares.sum() - 2 * sums - squares.diagonal()).clip(1)
    scores = _score_chi_square((len(bins) - 1) * sums.clip(0) * degrees / n_others, degrees)
    remaining = scores[is_candidate & (scores <= threshold)]
    # If the remaining columns are dependent as a group, the test lacks the power to rank them.
    lacks_power = len(remaining) >= _MIN_DIFFUSE_COLUMNS and (
        np.median(remaining) * np.sqrt(len(remaining) / np.pi) > threshold
    )
    return np.asarray((scores > threshold) | lacks_power)


def _compute_shape_score(values: Array, column: int, rng: np.random.Generator) -> float:
    """Return by how many standard errors shuffling `column` increases the neighbor distances."""
    values = values[~np.isnan(values).any(1)]
    if len(values) < _MIN_ROWS:
        return np.inf
    values = rng.permutation(values)[:_MAX_SHAPE_ROWS]
    tie_breakers = rng.random(values.shape[::-1])
    ranks = np.stack([np.lexsort(x).argsort() for x in zip(tie_breakers, values.T, strict=True)], 1)
    shuffled = ranks.copy()
    shuffled[:, column] = rng.permutation(ranks[:, column])
    before, after = (np.log(KDTree(x).query(x, [2])[0]).mean() for x in (ranks, shuffled))
    standard_error = _LOG_DISTANCE_DEVIATION * np.sqrt(2 / len(values)) / values.shape[1]
    return float((after - before) / standard_error)
