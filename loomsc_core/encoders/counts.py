"""Projection of mostly zero rows, such as word counts, without densifying them."""

from dataclasses import dataclass
from functools import cached_property, partial
from math import prod

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.decomposition import Operator, iterate_subspace, orthonormalize
from loomsc_core.compute.linalg import compute_qr_basis, multiply_sparse
from loomsc_core.model.steps import Step
from loomsc_core.samples import Array, Samples

_MAX_TERMS = 50_000  # Bounds the size of the axes; the rarest columns are dropped.
_N_AXES, _POWER_ITERATIONS = 300, 9  # Many iterations, as the spectrum of counts decays slowly.
_MIN_SPARSE_COLUMNS, _MAX_SPARSE_DENSITY = 100, 0.1  # Of data that is treated as term weights.
_MAX_INSPECTED_ROWS = 2000


@dataclass
class TermProjection(Step):
    """Weight and normalize sparse rows, and project them on their leading singular vectors."""

    columns: Tensor
    weights: Tensor
    power: float
    axes: Tensor  # (terms, outputs)

    @cached_property
    def _host_arrays(self) -> tuple[Array, Array]:
        return self.columns.numpy(force=True), self.weights.numpy(force=True)

    def __call__(self, rows: Samples) -> Tensor:
        weighted = _weight_rows(rows, *self._host_arrays, self.power)
        return _build_operator(weighted, self.axes.device)(self.axes)


def _build_operator(matrix: Samples, device: torch.device) -> Operator:
    """Return the function that computes `matrix @ block` on `device`."""
    parts = (matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64), matrix.data)
    return partial(multiply_sparse, *(torch.as_tensor(x, device=device) for x in parts))


def _weight_rows(rows: Samples, columns: Array, weights: Array, power: float) -> Samples:
    """Return the selected columns, raised to `power` and weighted, as unit rows."""
    flat = rows if scipy.sparse.issparse(rows) else rows.reshape(len(rows), -1).astype(np.float64)
    matrix = scipy.sparse.csr_array(flat, dtype=np.float64)[:, columns]
    matrix.data[np.isnan(matrix.data)] = 0
    matrix.eliminate_zeros()
    values = np.sign(matrix.data) * np.abs(matrix.data) ** power * weights[matrix.indices]
    row_counts = np.diff(matrix.indptr)
    # Unlike a sum of squares, this neither overflows nor underflows.
    lengths = np.hypot.reduceat(np.abs(values), matrix.indptr[:-1][row_counts > 0])
    matrix.data = (values / lengths.repeat(row_counts[row_counts > 0])).astype(np.float32)
    return matrix


def _compute_leading_axes(matrix: Samples, context: FitContext) -> Tensor:
    """Return the leading right singular vectors as columns."""
    forward, backward = (_build_operator(x, context.device) for x in (matrix, matrix.T.tocsr()))
    block = context.draw_normal("terms", matrix.shape[0], min(_N_AXES + 10, *matrix.shape))
    block = iterate_subspace(
        lambda x: forward(backward(x)), block, _POWER_ITERATIONS, compute_qr_basis
    )
    return orthonormalize(backward(block))[0][:, :_N_AXES].contiguous()


def is_mostly_zero(rows: Samples) -> bool:
    """Return whether the rows are wide and sparse, as term matrices are."""
    rows = rows if scipy.sparse.issparse(rows) else rows[:_MAX_INSPECTED_ROWS]
    n_nonzero = rows.count_nonzero() if scipy.sparse.issparse(rows) else np.count_nonzero(rows)
    width = prod(rows.shape[1:])
    density = float(n_nonzero / (rows.shape[0] * width))
    return width >= _MIN_SPARSE_COLUMNS and 0 < density < _MAX_SPARSE_DENSITY


def fit_term_projection(samples: Samples, scaling: str, context: FitContext) -> TermProjection:
    """Fit latent semantic analysis.

    Parameters
    ----------
    samples : Samples of shape (n, d)
        Input samples, one per row.
    scaling : str
        "counts" applies a square root and inverse document frequencies.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    TermProjection
        A step with at most 300 outputs.
    """
    if not scipy.sparse.issparse(samples):
        samples = scipy.sparse.csr_array(samples.reshape(len(samples), -1), dtype=np.float64)
    frequency = np.bincount(samples.indices[samples.data != 0], minlength=samples.shape[1])
    ranked_columns = np.argsort(-frequency, kind="stable")[: max(1, np.count_nonzero(frequency))]
    columns = np.sort(ranked_columns[:_MAX_TERMS])
    if scaling == "counts":
        weights, power = np.log((samples.shape[0] + 2) / (frequency[columns] + 1)), 0.5
    else:
        weights, power = np.ones(len(columns)), 1.0
    axes = _compute_leading_axes(_weight_rows(samples, columns, weights, power), context)
    return TermProjection(context.to_tensor(columns), context.to_tensor(weights), power, axes)
