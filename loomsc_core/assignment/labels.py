"""Final labels: samples with a zero degree, and the public numbering."""

import numpy as np
import torch
from torch import Tensor

from loomsc_core.compute.linalg import average_by_group, compute_squared_distances
from loomsc_core.samples import Array
from loomsc_core.sampling.landmarks import Landmarks
from loomsc_core.selection.clustering import Clustering
from loomsc_core.spectral.kmeans import fill_empty_clusters


def assign_zero_degrees(
    labels: Tensor, confidence: Tensor, landmarks: Landmarks, clustering: Clustering
) -> tuple[Tensor, Tensor]:
    """Assign samples outside every cluster's span to the nearest latent centroid (eq. 32).

    Parameters
    ----------
    labels : Tensor of shape (n_distinct,)
        Cluster indices, −1 for a zero degree.
    confidence : Tensor of shape (n_distinct,)
        An empty cluster receives the least confident sample.
    landmarks : Landmarks
        Samples on which the model is fitted.
    clustering : Clustering
        Selected clustering of the landmarks.

    Returns
    -------
    labels : Tensor of shape (n_distinct,)
        Indices of k non-empty clusters.
    centroids : Tensor of shape (k, n_features)
        ζ, from the landmarks.
    """
    features, k, labels = clustering.features.values, clustering.n_clusters, labels.clone()
    indices = torch.as_tensor(landmarks.indices, device=labels.device)
    centroids = average_by_group(features, labels[indices] + 1, k + 1)[1:]
    is_missing = labels[indices] < 0
    labels[labels < 0] = centroids.norm(dim=1).argmin()
    distances = compute_squared_distances(features[is_missing], centroids)
    labels[indices[is_missing]] = distances.argmin(1)
    return fill_empty_clusters(labels, -confidence, k), centroids


def renumber_by_size(labels: Array) -> Array:
    """Number the clusters by descending size, with ties broken by first row.

    Parameters
    ----------
    labels : Array of shape (n_samples,)
        Cluster indices in the input order.

    Returns
    -------
    Array of shape (k,)
        The public number of each cluster.
    """
    _, first_rows, sizes = np.unique(labels, return_index=True, return_counts=True)
    return np.argsort(np.lexsort((first_rows, -sizes)))
