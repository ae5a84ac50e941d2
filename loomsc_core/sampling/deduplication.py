"""The distinct rows of the input, in a canonical order that depends only on their values.

A fit works on these, so copies share a label and the input order has no effect.
"""

from dataclasses import dataclass
from math import prod

import numpy as np
import scipy.sparse
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.errors import InputError
from loomsc_core.samples import Array, Samples, TypedTable, densify_rows, get_values, hash_rows

_DENSITY_QUANTILE = 0.9  # Copies indicate density in rounded data; a few heavy repeats do not.
_MAX_BLANK_CANDIDATES = 1000  # Rows that mix 0 and NaN share the blank row's key.


@dataclass(frozen=True, slots=True)
class RowIndex:
    """The mapping between input rows and distinct samples."""

    distinct: Array  # The input row number of each distinct sample, in the canonical order.
    position: Array  # The index into `distinct` of each input row.
    zero_index: Array  # The index into `distinct` of a blank row; empty if there is none.

    @property
    def copy_counts(self) -> Array:
        return np.bincount(self.position)

    @property
    def density(self) -> Array:
        """The weight of each distinct sample: its clipped number of copies."""
        counts = self.copy_counts
        limit = np.quantile(counts, _DENSITY_QUANTILE, method="lower")
        return counts.clip(max=limit).astype(np.float32)

    def expand(self, values: Tensor) -> Array:
        """Map values (n_distinct, ...) to a host array (n_samples, ...) in the input order."""
        expanded: Array = values.numpy(force=True)[self.position]
        return expanded


def compute_row_keys(samples: Samples, context: FitContext, *, allows_missing: bool) -> Array:
    """Project every row on one random direction, and reject infinity.

    Parameters
    ----------
    samples : Samples of shape (n_samples, ...)
        Input samples, one per row.
    context : FitContext
        Device, random streams and progress reporting.
    allows_missing : bool
        Whether NaN counts as 0; otherwise it is rejected too.

    Returns
    -------
    Array of shape (n_samples,)
        Sort keys, equal for equal rows.
    """
    samples, n, d = get_values(samples), samples.shape[0], prod(samples.shape[1:])
    direction = context.create_rng("order").standard_normal(d) / d
    keys = np.empty(n)
    if scipy.sparse.issparse(samples):
        for chunk in context.iterate_chunks(n, samples.nnz // n):
            rows = samples[chunk].astype(np.float64)
            if allows_missing:
                rows.data[np.isnan(rows.data)] = 0
            keys[chunk] = rows @ direction
    else:
        for chunk in context.iterate_chunks(n, 8 * d):
            # Unlike BLAS, einsum sums a row identically at any position in the chunk.
            rows = samples[chunk].reshape(-1, d).astype(np.float64, order="C")
            keys[chunk] = np.einsum("ij,j->i", rows, direction)
            if allows_missing and np.isnan(keys[chunk]).any():
                keys[chunk] = np.einsum("ij,j->i", np.where(np.isnan(rows), 0, rows), direction)
    for row in np.flatnonzero(~np.isfinite(keys))[:1]:
        values = densify_rows(samples[[row]]).ravel()
        column = int(np.argmax(np.isinf(values) if allows_missing else ~np.isfinite(values)))
        kind = "NaN" if np.isnan(values[column]) else "infinity"
        raise InputError("not_finite", f"Row {row}, column {column} (from 0) holds {kind}.")
    return keys


def deduplicate_rows(samples: Samples, context: FitContext) -> RowIndex:
    """Find the distinct rows and their canonical order.

    Parameters
    ----------
    samples : Samples of shape (n_samples, ...)
        Input samples, one per row.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    RowIndex
        The mapping between input rows and distinct samples.
    """
    keys = compute_row_keys(samples, context, allows_missing=samples.ndim == 2)
    _, ranks, counts = np.unique(keys, return_inverse=True, return_counts=True)
    # Rows with equal keys are nearly always copies; a hash of their values decides.
    tied_rows, digests = np.flatnonzero(counts[ranks] > 1), np.zeros(len(keys), np.uint64)
    for chunk in context.iterate_chunks(len(tied_rows), 8 * samples.size // len(keys)):
        digests[tied_rows[chunk]] = hash_rows(samples[tied_rows[chunk]])
    rank_bits = len(counts).bit_length()
    packed = ranks.astype(np.uint64) << (64 - rank_bits) | digests >> rank_bits
    _, distinct, position = np.unique(packed, return_index=True, return_inverse=True)
    zero_keys = np.flatnonzero(keys[distinct] == 0)[:_MAX_BLANK_CANDIDATES]
    is_blank = [_is_blank(samples[[row]]) for row in distinct[zero_keys]]
    return RowIndex(distinct, position, zero_keys[np.array(is_blank, bool)][:1])


def _is_blank(row: Samples) -> bool:
    """Return whether a row is all NaN or all 0; in a `TypedTable`, 0 is an ordinary category."""
    values = densify_rows(row)
    return bool(np.isnan(values).all() or not (isinstance(row, TypedTable) or values.any()))
