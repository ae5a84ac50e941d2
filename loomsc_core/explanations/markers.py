"""Marker genes or terms: the columns of a count matrix that are elevated in each cluster."""

from typing import Any

import numpy as np

from loomsc_core.explanations.base import ClusteredSamples, Findings
from loomsc_core.explanations.columns import get_feature_name
from loomsc_core.explanations.contrasts import (
    Contrast,
    compute_critical_value,
    compute_rank_errors,
    is_significant,
)
from loomsc_core.explanations.formatting import format_shares, format_text, truncate_text
from loomsc_core.explanations.schemas import MAX_TOP_FEATURES, MarkerFeature
from loomsc_core.explanations.strata import Strata
from loomsc_core.samples import TypedTable

_MAX_ENTRIES = 4_000_000  # Of the stored values that are read, which determine the cost.
_MAX_ROWS = 20_000  # Estimates a share to about one percentage point.
_MIN_FOLD_CHANGE = 1.2  # A smaller difference is not worth reading, however significant.


def has_markers(data: ClusteredSamples) -> bool:
    """Return whether the samples are counts, or other sparse weights such as tf-idf."""
    if isinstance(data.samples, TypedTable):
        return data.is_counts and all(column.type == "numeric" for column in data.samples.columns)
    if isinstance(data.samples, np.ndarray):
        return data.is_counts and data.samples.ndim == 2
    return data.is_counts or bool(data.samples.data.min(initial=0) >= 0)


def explain_markers(data: ClusteredSamples) -> list[Findings]:
    """Rank columns by the standardized difference of their log-normalized values."""
    if not has_markers(data):
        return []
    entries_per_row = max(1, data.samples.size // data.strata.row_count)
    strata = data.strata.draw_subsample(min(_MAX_ROWS, _MAX_ENTRIES // entries_per_row))
    matrix = _load_normalized_rows(data, strata)
    shares, means, logs, log_squares = _contrast_moments(matrix, strata)
    variances = log_squares.inside - logs.inside**2 + log_squares.outside - logs.outside**2
    # The logistic approximation of 2 AUC - 1 for two normal distributions.
    scores = np.tanh(0.85 * (logs.inside - logs.outside) / np.sqrt(np.maximum(variances, 1e-9)))
    counts = strata.counts[logs.codes]
    errors = compute_rank_errors(counts, len(strata.rows) - counts)
    # The pseudocount is half of one count in the other rows.
    pseudocounts = 0.5 / (strata.row_count - strata.sizes[logs.codes] + 1)
    fold_changes = (means.inside + pseudocounts) / (means.outside + pseudocounts)
    scores *= is_significant(scores, errors) & (fold_changes >= _MIN_FOLD_CHANGE)
    # The variance of all rows is small for a sparse column, so this test can afford all columns.
    differences = logs.inside - logs.outside
    errors = logs.compute_standard_errors(strata, log_squares.overall)
    scores *= differences > compute_critical_value(matrix.shape[1]) * errors
    # Prefer a specific marker to an abundant column that is only somewhat higher.
    scores *= np.sqrt(1 - 1 / np.maximum(fold_changes, 1))
    if data.feature_weights:
        names = (get_feature_name(data, index) for index in range(matrix.shape[1]))
        scores *= np.array([data.is_feature_used(name) for name in names])[logs.items]

    def describe_marker(pair: int) -> MarkerFeature:
        name = get_feature_name(data, logs.items[pair])
        ratio = f"{fold_changes[pair]:.1f}" if fold_changes[pair] < 100 else "over 100"
        cluster_share, overall_share = shares.inside[pair], min(1.0, shares.overall[pair])
        return MarkerFeature(
            feature=truncate_text(name),
            description=f"{format_text(name)}: {ratio} times the mean of the other rows; "
            f"present in {format_shares(cluster_share, overall_share)}",
            score=round(scores[pair], 4),
            cluster_share=cluster_share,
            overall_share=overall_share,
            log2_fold_change=round(np.log2(fold_changes[pair]), 4),
        )

    top_pairs = logs.select_top_pairs(strata, scores, MAX_TOP_FEATURES)
    return [Findings([list(map(describe_marker, p)) for p in top_pairs], strata.sample_size)]


def _load_normalized_rows(data: ClusteredSamples, strata: Strata) -> Any:
    """Return the sampled rows as CSR without zeros, with counts scaled to the median depth."""
    from scipy.sparse import csr_array

    matrix = csr_array(data.matrix[strata.rows].astype(np.float64))
    matrix.sum_duplicates()
    matrix.data = np.fmax(matrix.data, 0)  # A missing count is no count.
    matrix.eliminate_zeros()
    if data.is_counts and matrix.nnz:
        depths = matrix.sum(axis=1)
        matrix.data *= np.median(depths[depths > 0]) / np.repeat(depths, np.diff(matrix.indptr))
    return matrix


def _contrast_moments(matrix: Any, strata: Strata) -> list[Contrast]:
    """Return contrasts of x > 0, x, log(1 + x) and its square, over the same pairs."""
    from scipy.sparse import csr_array

    rows = np.arange(len(strata.rows))
    membership = csr_array((np.ones(len(rows)), (strata.codes, rows)))
    logs = np.log1p(matrix.data)
    contrasts = []
    # The offset keeps an underflow from dropping a pair, so the products share their structure.
    for values in (np.ones(matrix.nnz), matrix.data, logs, logs**2 + np.finfo(float).tiny):
        terms = csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
        sums = (membership @ terms).tocoo()
        contrasts.append(Contrast.from_sums(strata, sums.row, sums.col, sums.data))
    return contrasts
