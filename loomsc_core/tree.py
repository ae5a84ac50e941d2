"""Binary merge trees in scipy's convention: merge i creates the node n_leaves + i."""

import numpy as np

from loomsc_core.samples import Array


def cut_linkage(children: Array, n_clusters: int) -> Array:
    """Return each leaf's cluster after all but the last `n_clusters` − 1 merges.

    Parameters
    ----------
    children : ndarray of shape (n_leaves - 1, 2)
        The two nodes that each merge joins.
    n_clusters : int
        From 1 to n_leaves.

    Returns
    -------
    ndarray of shape (n_leaves,)
        Labels from 0.
    """
    n_leaves = len(children) + 1
    n_merges = n_leaves - n_clusters
    parents = np.arange(n_leaves + n_merges)
    parents[children[:n_merges]] = n_leaves + np.arange(n_merges)[:, None]
    for _ in range(n_leaves.bit_length()):  # Each pointer jump doubles the distance covered.
        parents = parents[parents]
    return np.unique(parents[:n_leaves], return_inverse=True)[1]


def score_gaps(heights: Array) -> Array:
    """Return, at index k, how much the merge from k to k − 1 clusters exceeds the one before."""
    descending = np.r_[np.inf, np.inf, heights[::-1]] + 1e-12
    return np.r_[0, 0, 1 - descending[3:] / descending[2:-1]]
