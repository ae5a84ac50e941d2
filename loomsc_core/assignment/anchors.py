"""Fitting of the sketch, the anchors and their merge tree."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.cluster.hierarchy import linkage
from torch import Tensor

from loomsc_core.compute import linalg
from loomsc_core.compute.context import FitContext
from loomsc_core.compute.decomposition import iterate_subspace
from loomsc_core.model.anchors import Anchors, Sketch
from loomsc_core.model.scoring import Picks
from loomsc_core.samples import Array
from loomsc_core.sampling.landmarks import Landmarks
from loomsc_core.selection.clustering import Clustering

# With more axes than rows / 20, training rows would have smaller remainders than new ones.
_MAX_AXES, _ROWS_PER_AXIS, _SKETCH_ROWS = 32, 20, 2000
_BASE_ANCHORS, _ANCHORS_PER_CLUSTER, _MIN_MEAN_MEMBERS = 100, 2, 4
_LLOYD_ITERATIONS = 4
_MIN_MEMBERS = 10  # An anchor with fewer members, and half the mean, consists of outliers.
_OUTLIER_QUARTILES, _MIN_OUTLIER_RATIO = 6, 1.25  # For normal distances, about four deviations.
_UNSTRUCTURED_SUPPORT = 0.2  # Methods also agree on how to split a single cloud.
_GEOMETRY_WEIGHT = 0.5  # In the tree, against the partitions at other levels.


def fit_sketch(features: Tensor, context: FitContext) -> Sketch:
    """Fit the principal axes of features (n, d), unless they are few."""
    rows = linalg.subsample_rows(features, _SKETCH_ROWS)
    center = rows.median(0).values
    if rows.shape[1] <= 2 * _MAX_AXES:
        return Sketch(center, None)
    rows = linalg.normalize_rows(rows - center)  # So that no outlier takes an axis.
    start = context.draw_normal(
        "sketch", rows.shape[1], min(_MAX_AXES, 2 + len(rows) // _ROWS_PER_AXIS)
    )
    axes = iterate_subspace(lambda x: rows.T @ (rows @ x), start, 3)
    return Sketch(center, axes.T.contiguous())


def fit_anchors(
    coordinates: Tensor, picks: Picks, landmarks: Landmarks, clustering: Clustering
) -> Anchors:
    """Split each cluster into small cells, and describe their spread and their hierarchy.

    Parameters
    ----------
    coordinates : Tensor of shape (n_distinct, m)
        Sketches.
    picks : Picks
        The head's output on the distinct samples.
    landmarks : Landmarks
        The samples that the cells are fitted on.
    clustering : Clustering
        Gives the other candidates' support, and the levels that the tree follows where it can.

    Returns
    -------
    Anchors
        At least one per cluster.
    """
    k, indices = (
        clustering.n_clusters,
        torch.as_tensor(landmarks.indices, device=coordinates.device),
    )
    support = clustering.partition.support if clustering.partition else picks.margins[indices]
    support = support * (1 if clustering.has_structure else _UNSTRUCTURED_SUPPORT)
    absent = (linalg.count_by_group(picks.labels[indices], k) == 0).nonzero()
    indices = torch.cat([indices, (picks.labels == absent).byte().argmax(1)])  # Such as a zero row.
    support, *level_labels = (
        F.pad(x, (0, len(absent))) for x in (support, *clustering.level_labels)
    )
    coordinates, labels = coordinates[indices], picks.labels[indices]

    fraction = min(1 / _MIN_MEAN_MEMBERS, (_BASE_ANCHORS + _ANCHORS_PER_CLUSTER * k) / len(labels))
    members = linalg.split_by_group(labels, k)
    seeds = torch.cat([linalg.subsample_rows(x, max(1, round(fraction * len(x)))) for x in members])
    centroids, clusters = coordinates[seeds], labels[seeds]
    for iteration in range(_LLOYD_ITERATIONS):
        squared = linalg.compute_squared_distances(coordinates, centroids)
        cells = squared.masked_fill_(clusters != labels[:, None], torch.inf).min(1).indices
        used, cells = cells.unique(return_inverse=True)
        centroids, clusters = centroids[used], clusters[used]
        if (
            iteration < _LLOYD_ITERATIONS - 1
        ):  # The last assignment leaves no anchor without members.
            centroids = linalg.average_by_group(coordinates, cells, len(used))

    def average_by_cell(values: Tensor) -> Tensor:
        return linalg.average_by_group(values, cells, len(centroids))

    inverse_radii, typical_ratio, outlier_ratio = _measure_spread(
        coordinates, cells, centroids, clusters
    )
    spread = (centroids - centroids.median(0).values).norm(dim=1).median().clamp_min(1e-20)
    profiles = [average_by_cell(F.one_hot(x).float()) for x in level_labels]
    profiles.append(_GEOMETRY_WEIGHT * centroids / spread)
    children, heights = _build_tree(
        torch.cat(profiles, 1).double().numpy(force=True), clusters.numpy(force=True)
    )
    tree = (torch.as_tensor(x, device=labels.device) for x in (children, heights))
    support = average_by_cell(support[:, None])[:, 0]
    return Anchors(centroids, clusters, inverse_radii, support, typical_ratio, outlier_ratio, *tree)


def _measure_spread(
    coordinates: Tensor, cells: Tensor, centroids: Tensor, clusters: Tensor
) -> tuple[Tensor, float, float]:
    """Return each anchor's inverse radius, and the median and limit of distance over radius."""
    sizes = linalg.count_by_group(cells, len(centroids))
    # The distance from the mean of the other members, as a new sample would have it.
    distances = (coordinates - centroids[cells]).norm(dim=1) * (sizes / (sizes - 1).clamp_min(1))[
        cells
    ]
    radii = linalg.average_by_group(distances[:, None], cells, len(centroids))[:, 0]
    typical = radii[radii > 0].median() if radii.any() else radii.new_ones(())
    is_regular = sizes >= min(_MIN_MEMBERS, max(2, len(cells) / len(centroids) / 2))
    for anchors in linalg.split_by_group(clusters, int(clusters.max()) + 1):
        is_regular[anchors[sizes[anchors].argmax()]] = True
        radii[anchors] = (radii[anchors] * radii[anchors[is_regular[anchors]]].median()).sqrt()
    inverse_radii = torch.where(is_regular, 1 / radii.maximum(typical / 4), torch.inf)
    ratios = (distances * inverse_radii[cells])[is_regular[cells]].numpy(force=True)
    median, quartile = np.quantile(ratios, [0.5, 0.75]).tolist() if ratios.any() else (1, 1)
    limit = max(median + _OUTLIER_QUARTILES * (quartile - median), _MIN_OUTLIER_RATIO * median, 1)
    return inverse_radii, median, limit


def _build_tree(profiles: Array, clusters: Array) -> tuple[Array, Array]:
    """Merge by Ward's rule, first within the clusters and then among them."""
    merges: list[
        tuple[float, int, int]
    ] = []  # Nodes are numbered by creation until they are sorted.
    n_leaves = len(profiles)

    def merge_nodes(nodes: list[int], points: Array, base_height: float) -> int:
        for left, right, height, _ in linkage(points, "ward") if len(nodes) > 1 else ():
            merges.append((base_height + height, nodes[int(left)], nodes[int(right)]))
            nodes.append(n_leaves + len(merges) - 1)
        return nodes[-1]

    masks = [clusters == cluster for cluster in range(clusters.max() + 1)]
    roots = [merge_nodes(np.flatnonzero(mask).tolist(), profiles[mask], 0) for mask in masks]
    means = np.stack([profiles[mask].mean(0) for mask in masks]) * (n_leaves / len(masks)) ** 0.5
    merge_nodes(roots, means, max((height for height, _, _ in merges), default=0))
    table = np.array(merges).reshape(-1, 3)
    order = np.argsort(table[:, 0], kind="stable")
    numbers = np.r_[np.arange(n_leaves), n_leaves + np.argsort(order)]
    return numbers[table[order, 1:].astype(int)], table[order, 0]
