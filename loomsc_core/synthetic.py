"""The paper's synthetic data (Section IV-C)."""

import numpy as np

from loomsc_core.samples import Array


def union_of_subspaces(
    n_samples: int,
    n_clusters: int = 10,
    *,
    n_features: int = 784,
    dimensions: tuple[int, int] = (6, 12),
    noise: float = 0.0,
    seed: int = 0,
    out: Array | None = None,
) -> tuple[Array, Array]:
    """Draw unit rows from random subspaces, and add Gaussian noise.

    Parameters
    ----------
    n_samples : int
        Number of rows.
    n_clusters : int
        Number of clusters k.
    n_features : int
        Ambient dimension.
    dimensions : tuple[int, int]
        Inclusive range of the subspaces' dimensions.
    noise : float
        Expected norm of each row's noise.
    seed : int
        Random seed.
    out : Array | None of shape (n_samples, n_features)
        Float32 array to fill, which may be memory-mapped.

    Returns
    -------
    samples : Array of shape (n_samples, n_features)
        The rows.
    classes : Array of shape (n_samples,)
        The subspace of each row.
    """
    rng = np.random.default_rng(seed)
    ranks = rng.integers(dimensions[0], dimensions[1] + 1, n_clusters)
    bases = [np.linalg.qr(rng.standard_normal((n_features, rank)))[0].T for rank in ranks]
    axes = np.concatenate(bases).astype(np.float32)
    axis_classes = np.repeat(np.arange(n_clusters), ranks)
    classes = rng.permutation(np.arange(n_samples) % n_clusters)
    samples = np.empty((n_samples, n_features), np.float32) if out is None else out
    for start in range(0, n_samples, 4096):
        axis_mask = classes[start : start + 4096, None] == axis_classes
        weights = axis_mask * rng.standard_normal(axis_mask.shape, np.float32)
        rows = weights / np.linalg.norm(weights, axis=1, keepdims=True) @ axes
        if noise:
            rows += noise / n_features**0.5 * rng.standard_normal(rows.shape, np.float32)
        samples[start : start + 4096] = rows
    return samples, classes
