"""k-means started from Ward's hierarchy, which needs no restarts and serves every k."""

import numpy as np
import torch
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from loomsc_core.candidates.space import SearchSpace
from loomsc_core.compute import linalg
from loomsc_core.samples import Array
from loomsc_core.spectral.kmeans import run_lloyd
from loomsc_core.tree import cut_linkage

# The tree is quadratic in its rows, so it is built on a subsample that grows only for a large k.
_TREE_ROWS, _LARGE_TREE_ROWS, _LARGE_K = 1500, 4000, 100
_LLOYD_ITERATIONS = 12  # The tree leaves little to correct.


def build_ward_tree(space: SearchSpace, name: str, points: Tensor, k: int) -> tuple[Tensor, Array]:
    """Return a subsample of `points` and its linkage matrix, cached under `name`."""
    max_rows = _TREE_ROWS if k <= _LARGE_K else _LARGE_TREE_ROWS

    def build() -> tuple[Tensor, Array]:
        rows = linalg.subsample_rows(points, max_rows)
        distances = torch.cdist(rows.double(), rows.double()).numpy(force=True)
        return rows, linkage(squareform(distances, checks=False), "ward")

    return space.memoize(("ward", name, max_rows), build)


def run_ward_kmeans(space: SearchSpace, name: str, points: Tensor, k: int) -> Tensor:
    """Partition `points` (n, m) into k clusters; the result is cached under `name`."""

    def run() -> Tensor:
        rows, tree = build_ward_tree(space, name, points, k)
        groups = space.context.to_tensor(cut_linkage(np.asarray(tree[:, :2], int), k))
        centroids = linalg.average_by_group(rows, groups, k)
        return run_lloyd(points, centroids, space.context, _LLOYD_ITERATIONS)[0]

    return space.memoize(("kmeans", name, k), run)
