"""Small groups of rows that lie far from all others. No partition's score would reward them."""

import numpy as np
import torch
from scipy.cluster.hierarchy import linkage, to_tree
from scipy.spatial.distance import squareform
from torch import Tensor

from loomsc_core.compute import linalg
from loomsc_core.config import SearchConfig

_DEFAULT_MIN_SIZE = 10  # Fewer far rows are outliers.
_MAX_GROUP_FRACTION, _MAX_TOTAL_FRACTION = 0.015, 0.05  # The candidates find anything larger.
_N_REFERENCE_ROWS, _REFERENCE_RANK = 256, 6  # Only a group past 2% holds its own sixth reference.
MAX_SUSPECTS = 800
# A group's distance from all other rows, over its longest link and over the typical row's distance.
_MIN_ISOLATION, _MIN_REMOTENESS = 1.8, 1.3
_MIN_GAP_PER_RADIUS, _MIN_RELATIVE_GAP = 2.2, 1.0  # Over its own radius, and over all rows' radius.
_DISCRETE_FRACTION = 0.7  # Of the rows, at a feature's two extremes.


def get_min_group_size(search: SearchConfig) -> int:
    """Return the fewest rows of a far group."""
    return (
        _DEFAULT_MIN_SIZE if search.min_cluster_size == "auto" else max(2, search.min_cluster_size)
    )


def find_far_groups(values: Tensor, min_size: int, n_represented: int = 0) -> list[Tensor]:
    """Find the far groups.

    Parameters
    ----------
    values : Tensor of shape (n, d)
        Features. The reference rows are the first `n_represented`, or all.
    min_size : int
        Fewest rows of a group.
    n_represented : int
        If the later rows were selected for being remote, the number of unselected ones.

    Returns
    -------
    list of Tensor
        The row indices of each group, none of them below `n_represented`.
    """
    n_rows = len(values)
    max_size = n_rows - n_represented if n_represented else int(_MAX_GROUP_FRACTION * n_rows)
    if max_size < min_size:
        return []
    values = values - linalg.subsample_rows(values, _N_REFERENCE_ROWS).median(0).values
    # One category makes a row remote, but that is no group.
    low, high = ((values == bound).sum(0) for bound in values.aminmax(dim=0))
    values = values[:, (low.minimum(high) < 2) | (low + high < _DISCRETE_FRACTION * n_rows)]
    references = linalg.subsample_rows(values[: n_represented or n_rows], _N_REFERENCE_ROWS)
    squared = linalg.compute_squared_distances(values, references)
    remoteness = squared.kthvalue(min(_REFERENCE_RANK, len(references))).values.sqrt()
    min_gap = _MIN_REMOTENESS * float(remoteness[: n_represented or n_rows].median())
    min_gap = max(min_gap, _MIN_RELATIVE_GAP * float(references.norm(dim=1).median()))
    suspects = remoteness.topk(min(MAX_SUSPECTS, n_rows // 4 + max_size, n_rows)).indices
    suspects = (
        suspects[(remoteness[suspects] > min_gap) & (suspects >= n_represented)].sort().values
    )
    if len(suspects) < min_size:
        return []
    distances = torch.cdist(values[suspects].double(), values[suspects].double()).numpy(force=True)
    groups, pending = (
        [],
        [(to_tree(linkage(squareform(distances, checks=False), "single")), np.inf)],
    )
    while pending:
        node, parent_height = pending.pop()
        required_gap = max(min_gap, _MIN_ISOLATION * node.dist)
        if min_size <= node.count <= max_size and parent_height > required_gap:
            members = suspects[sorted(node.pre_order())]
            gaps = torch.cdist(values.double(), values[members].double()).amin(1)
            radius = float(values[members].var(0).sum().sqrt())
            required_gap = max(required_gap, _MIN_GAP_PER_RADIUS * radius)
            if gaps.index_fill_(0, members, torch.inf).min() > required_gap:
                groups.append(members)
                continue
        if node.count > min_size:
            pending += [(node.left, node.dist), (node.right, node.dist)]
    is_rare = n_represented or sum(map(len, groups)) <= _MAX_TOTAL_FRACTION * n_rows
    return groups if is_rare else []
