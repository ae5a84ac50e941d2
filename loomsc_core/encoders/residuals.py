"""Features of counts, such as genes per cell, from analytic Pearson residuals.

A count's expectation is its row's total times its column's share of all counts, which removes the
sequencing depth (Lause, Berens and Kobak, 2021).
"""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.decomposition import approximate_eigenpairs
from loomsc_core.compute.linalg import compute_gram, compute_inner_products, normalize_rows
from loomsc_core.model.steps import Step
from loomsc_core.preprocessing.images import has_smooth_rows
from loomsc_core.samples import Array, Samples

_THETA = 100  # The inverse overdispersion of technical noise.
_N_FEATURES = 2000  # Those of the highest residual variance.
_MIN_DETECTIONS = 3  # Rows in which a column must be nonzero; fewer give one large residual.
_LINEAR_RANGE = 3  # Larger residuals are compressed, so that no single column decides.
_N_DEPTHS = 64  # Quantiles of the row totals, which stand for all rows in the sums over zeros.
# Components beyond the minimum are kept while their variance is this many times the last one's.
_MIN_COMPONENTS, _MAX_COMPONENTS, _MIN_VARIANCE_RATIO = 20, 128, 3

_MIN_COLUMNS = 100  # In fewer, the total is usually information and not depth.
_MAX_INSPECTED_VALUES, _MIN_INSPECTED_ROWS = 2**21, 64
_INTEGER_TOLERANCE = 1e-4  # Relative; above the rounding of float32 and of printed numbers.
_MAX_MODE = 3  # The most common nonzero count; pixels and measurements have a higher one.
_MIN_MAXIMUM = 8  # Flags, genotypes and most ratings stay below it.
_MAX_TOP_FRACTION = 0.002  # Of the nonzero values at the maximum; a bounded scale has more.


@dataclass
class ResidualProjection(Step):
    """Project the compressed residuals of selected columns on principal axes, as unit rows."""

    quantum: float  # The value of one count.
    columns: Tensor
    shares: Tensor  # Of all counts, for each of `columns`.
    max_residual: float
    axes: Tensor  # (outputs, columns)
    offset: Tensor

    @cached_property
    def _host_columns(self) -> Array:
        return self.columns.numpy(force=True)

    def __call__(self, rows: Samples) -> Tensor:
        residuals = self.compute_residuals(_convert_counts(rows, self.quantum))
        return normalize_rows(compute_inner_products(residuals, self.axes, self.offset))

    def estimate_row_size(self, row_size: int, sample_shape: tuple[int, ...]) -> int:
        return max(row_size, 2 * len(self.columns))

    def compute_residuals(self, counts: Samples) -> Tensor:
        """Return the dense, compressed residuals (n, n_columns) of a CSR array of counts."""
        arrays = counts[:, self._host_columns].toarray(), counts.sum(1)
        observed, totals = (torch.as_tensor(x, device=self.shares.device) for x in arrays)
        expected = totals[:, None] * self.shares
        variances = expected.addcmul(expected, expected, value=1 / _THETA).clamp_min_(1e-20)
        residuals = observed.sub_(expected).mul_(variances.rsqrt_())
        residuals.clamp_(-self.max_residual, self.max_residual).div_(_LINEAR_RANGE)
        # asinh, whose own kernel is several times slower on a CPU.
        return residuals.square().add_(1).sqrt_().add_(residuals).log_()


def _convert_counts(rows: Samples, quantum: float) -> Samples:
    """Return the rows as a float32 CSR array of counts, with 0 for missing and negative values."""
    matrix = rows if scipy.sparse.issparse(rows) else scipy.sparse.csr_array(rows / quantum)
    values = matrix.data / quantum if matrix is rows else matrix.data
    # Rounding removes the error that a scaled input has; no real count reaches the upper bound.
    counts = np.fmin(np.fmax(values, 0), 2**40).astype(np.float32, copy=False).round(3)
    return scipy.sparse.csr_array((counts, matrix.indices, matrix.indptr), matrix.shape)


def find_count_quantum(samples: Samples) -> float | None:
    """Recognize counts from their values, at any scale.

    Parameters
    ----------
    samples : Samples of shape (n, d)
        Dense or sparse rows.

    Returns
    -------
    float | None
        The value of one count, or None if the values are not counts.
    """
    if samples.ndim != 2 or samples.shape[1] < _MIN_COLUMNS:
        return None
    max_rows = max(_MIN_INSPECTED_ROWS, _MAX_INSPECTED_VALUES // samples.shape[1])
    rows = samples[:: -(-samples.shape[0] // max_rows)]
    rows = np.nan_to_num((rows.toarray() if scipy.sparse.issparse(rows) else rows).astype(float))
    values = rows[rows != 0]
    if not len(values) or (quantum := float(values.min())) < 0 or values.max() / 2**40 > quantum:
        return None
    counts = (values / quantum).round()
    if (np.abs(values / quantum - counts) > _INTEGER_TOLERANCE * counts).any():
        return None
    levels, frequencies = np.unique(counts, return_counts=True)
    has_tail = levels[-1] >= _MIN_MAXIMUM and frequencies[-1] <= _MAX_TOP_FRACTION * len(counts)
    if not has_tail or levels[frequencies.argmax()] > _MAX_MODE:
        return None
    return None if has_smooth_rows(np.sqrt(rows / quantum)) else quantum


def _compute_pearson_residuals(observed: Array | int, expected: Array, limit: float) -> Array:
    deviations = np.sqrt(expected + expected**2 / _THETA).clip(1e-10)
    return np.asarray(((observed - expected) / deviations).clip(-limit, limit))


def _sum_columns(counts: Samples, values: Array) -> Array:
    return np.bincount(counts.indices, values, counts.shape[1])


def _select_columns(samples: Samples, quantum: float, context: FitContext) -> tuple[Array, Array]:
    """Return the columns of the highest residual variance, and their shares of all counts."""
    n_rows, n_columns = samples.shape
    chunks = list(context.iterate_chunks(n_rows, int(samples.size) // n_rows))
    column_totals, detections, row_totals = np.zeros(n_columns), np.zeros(n_columns), []
    for counts in (_convert_counts(samples[chunk], quantum) for chunk in chunks):
        column_totals += _sum_columns(counts, counts.data)
        detections += _sum_columns(counts, counts.data > 0)
        row_totals.append(counts.sum(1))
    shares, limit = column_totals / column_totals.sum(), sqrt(n_rows)
    # The sums as if every count were 0, and then the corrections for the stored counts.
    moments = np.zeros((2, n_columns))
    for depths in np.array_split(np.sort(np.concatenate(row_totals)), min(n_rows, _N_DEPTHS)):
        residuals = _compute_pearson_residuals(0, depths.mean() * shares, limit)
        moments += len(depths) * np.stack([residuals, residuals**2])
    for chunk, totals in zip(chunks, row_totals, strict=True):
        context.report_progress()
        counts = _convert_counts(samples[chunk], quantum)
        expected = totals.repeat(np.diff(counts.indptr)) * shares.astype("f4")[counts.indices]
        actual, zero = (_compute_pearson_residuals(x, expected, limit) for x in (counts.data, 0))
        moments += [_sum_columns(counts, x) for x in (actual - zero, actual**2 - zero**2)]
    variances = moments[1] - moments[0] ** 2 / n_rows
    candidates = np.flatnonzero(detections >= min(_MIN_DETECTIONS, detections.max()))
    ranks = np.argsort(-variances[candidates].astype(np.float32), kind="stable")
    columns = np.sort(candidates[ranks[:_N_FEATURES]])
    return columns, shares[columns].astype(np.float32)


def fit_residual_projection(
    samples: Samples, quantum: float, context: FitContext
) -> ResidualProjection:
    """Select informative columns, and fit the principal axes of their residuals.

    Parameters
    ----------
    samples : Samples of shape (n, d)
        Dense or sparse counts; only the selected columns are densified.
    quantum : float
        Result of `find_count_quantum`.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    ResidualProjection
        A step with 20 outputs, or up to 128 if more components stand out from the noise.
    """
    columns, shares = map(context.to_tensor, _select_columns(samples, quantum, context))
    n_rows = samples.shape[0]
    step = ResidualProjection(quantum, columns, shares, sqrt(n_rows), shares, shares)
    (residuals,) = context.map_chunks(
        n_rows,
        max(int(samples.size) // n_rows, 2 * len(columns)),
        lambda chunk: [step.compute_residuals(_convert_counts(samples[chunk], quantum))],
    )
    residuals -= (mean := residuals.mean(0))
    n_components = max(1, min(_MAX_COMPONENTS, n_rows // 2, len(columns) // 2))
    variances, axes = approximate_eigenpairs(compute_gram(residuals).float(), n_components)
    n_outputs = max(_MIN_COMPONENTS, int((variances > _MIN_VARIANCE_RATIO * variances[-1]).sum()))
    step.axes = axes[:, :n_outputs].T.contiguous()
    step.offset = -step.axes @ mean
    return step
