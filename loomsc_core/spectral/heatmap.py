"""An affinity as a small matrix, with its samples sorted by cluster."""

import numpy as np
import torch
from torch import Tensor

from loomsc_core.report import Heatmap
from loomsc_core.samples import Array
from loomsc_core.spectral.graph import Graph
from loomsc_core.spectral.quadratic import QuadraticOperator

HEATMAP_SAMPLE_SIZE = 2048  # About ten samples per cell.
_DEFAULT_SIDE = 200  # Keeps the JSON under 1 MB.


def build_heatmap(
    affinity: Graph | QuadraticOperator,
    labels: Tensor,
    row_numbers: Array,
    n_samples: int,
    side: int = _DEFAULT_SIDE,
) -> Heatmap:
    """Average an affinity over blocks of samples.

    Parameters
    ----------
    affinity : Graph | QuadraticOperator
        The affinity on n samples.
    labels : Tensor of shape (n,)
        Cluster index of each row.
    row_numbers : Array of shape (n,)
        Sort key within a cluster.
    n_samples : int
        Size of the whole dataset; above n, the heat map is marked as sampled.
    side : int
        Target number of cells per side. No cell spans two clusters, so the matrix may have one more
        per cluster.

    Returns
    -------
    Heatmap
        The heat map.
    """
    clusters = labels.numpy(force=True)
    order = np.lexsort((row_numbers, clusters))
    sizes = np.bincount(clusters)
    cell_counts = np.clip(sizes * side // len(order), np.minimum(sizes, 1), sizes)
    sorted_labels = clusters[order]
    rank = np.arange(len(order)) - (sizes.cumsum() - sizes)[sorted_labels]
    cell_indices = np.empty_like(order)
    first_cells = (cell_counts.cumsum() - cell_counts)[sorted_labels]
    cell_indices[order] = first_cells + rank * cell_counts[sorted_labels] // sizes[sorted_labels]
    groups = torch.as_tensor(cell_indices, device=labels.device)
    sums = affinity.sum_blocks(groups, int(cell_counts.sum()))
    cell_sizes = np.bincount(cell_indices)
    return Heatmap(
        matrix=(sums.numpy(force=True) / np.outer(cell_sizes, cell_sizes)).tolist(),
        labels=np.repeat(np.arange(len(cell_counts)), cell_counts).tolist(),
        sample_size=len(order) if len(order) < n_samples else None,
    )
