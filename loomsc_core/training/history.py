"""Training curves and snapshots of the affinity."""

import math

import numpy as np
import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.decomposition import find_nearest_orthonormal
from loomsc_core.compute.linalg import compute_inner_products, select_evenly_spaced, subsample_rows
from loomsc_core.factorization.updates import Factors
from loomsc_core.params import Auto
from loomsc_core.report import Epoch, Snapshot
from loomsc_core.spectral.cuts import discretize_vectors
from loomsc_core.spectral.heatmap import HEATMAP_SAMPLE_SIZE, build_heatmap
from loomsc_core.spectral.quadratic import QuadraticOperator

_SNAPSHOT_SIDE, _SNAPSHOT_CLUSTERS = 80, 10  # The clusters only sort it while k is unknown.
_MAX_CHANGE_ROWS = 4096  # The affinity change is quadratic in the rows.


def record_epoch(
    point: Epoch, previous: Factors | None, current: Factors | None, context: FitContext
) -> None:
    """Add the affinity change to a point of the curves, then log and report the point.

    Parameters
    ----------
    point : Epoch
        The epoch's losses.
    previous : Factors | None
        Factors before the epoch; None while pretraining.
    current : Factors | None
        Factors after it.
    context : FitContext
        Device, random streams and progress reporting.
    """
    if previous and current:
        point.affinity_change = compute_affinity_change(previous.factor, current.factor)
        if len(previous.factor) > _MAX_CHANGE_ROWS:
            context.log.sampled["affinity_change"] = _MAX_CHANGE_ROWS
    context.log.convergence.append(point)
    context.monitor.epoch(point)


def record_snapshot(epoch: int, factor: Tensor, k: int | Auto, context: FitContext) -> None:
    """Log and report a heat map of the affinity of `factor`, sorted by its `k` current clusters."""
    rows = subsample_rows(factor, HEATMAP_SAMPLE_SIZE)
    n_modes = min(rows.shape[1], _SNAPSHOT_CLUSTERS if k == "auto" else k)
    affinity = QuadraticOperator(find_nearest_orthonormal(rows))
    labels = discretize_vectors(affinity.solve_tiled(n_modes, context, 1e-2).vectors, context)
    order = np.arange(len(rows))
    heatmap = build_heatmap(QuadraticOperator(rows), labels, order, len(factor), _SNAPSHOT_SIDE)
    context.log.snapshots.append(Snapshot(epoch=epoch, heatmap=heatmap))
    context.monitor.snapshot(context.log.snapshots[-1])


def compute_affinity_change(previous: Tensor, current: Tensor) -> float:
    """Estimate ‖A_t − A_{t−1}‖ / ‖A_{t−1}‖ of Figure 3 from a fixed subsample of the rows.

    Parameters
    ----------
    previous : Tensor of shape (n, m)
        P before the epoch.
    current : Tensor of shape (n, m)
        P after it.

    Returns
    -------
    float
        The relative change in the Frobenius norm.
    """
    indices = select_evenly_spaced(len(previous), _MAX_CHANGE_ROWS, previous.device)
    old, new = previous[indices], current[indices]
    totals = old.new_zeros(2, dtype=torch.float64)
    for start in range(0, len(old), 512):
        span = slice(start, start + 512)
        old_band, new_band = (compute_inner_products(x[span], x).square_() for x in (old, new))
        for band in (old_band, new_band):  # Subsampling overweights the diagonal.
            band.diagonal(start).mul_(math.sqrt(len(old) / len(previous)))
        norms = torch.stack([new_band.sub_(old_band).norm(), old_band.norm()])
        totals += norms.double().square()
    return float((totals[0] / totals[1].clamp_min(1e-300)).sqrt())
