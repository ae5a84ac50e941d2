"""Plain dense NumPy versions of the paper's formulas, and data with known clusters."""

import numpy as np

from loomsc_core.synthetic import union_of_subspaces


def to_numpy(tensor):
    return tensor.numpy(force=True).astype(np.float64)


def make_orthonormal(rng, n, m):
    return np.linalg.qr(rng.standard_normal((n, m)))[0].astype(np.float32)


def compute_quadratic_affinity(factor):
    factor = np.asarray(factor, np.float64)
    return (factor @ factor.T) ** 2


def normalize_affinity(affinity):
    degrees = affinity.sum(1)
    scale = np.divide(1, np.sqrt(degrees), out=np.zeros_like(degrees), where=degrees > 0)
    return affinity * scale * scale[:, None]


def compute_normalized_spectrum(affinity):
    return np.linalg.eigvalsh(normalize_affinity(affinity))[::-1]


def svec(symmetric):
    rows, columns = np.triu_indices(len(symmetric))
    return symmetric[rows, columns] * np.where(rows == columns, 1, np.sqrt(2))


def make_subspace_samples(n=300, k=4, noise=0.0, seed=0):
    return union_of_subspaces(n, k, n_features=60, dimensions=(3, 6), noise=noise, seed=seed)


def make_striped_images(n=120, k=3, side=20, seed=0):
    """Noisy gratings: each class has its own direction, each image its own phase."""
    rng = np.random.default_rng(seed)
    classes = np.arange(n) % k
    row, column = np.mgrid[:side, :side]
    angles = (np.pi * classes / k)[:, None, None]
    phases = rng.uniform(0, 2 * np.pi, (n, 1, 1))
    waves = np.sin(1.2 * (row * np.cos(angles) + column * np.sin(angles)) + phases)
    images = 128 + 80 * waves + rng.normal(0, 12, waves.shape)
    return images.clip(0, 255).astype(np.uint8), classes


def make_separated_blobs(rng, n=600, dimension=4, distance=10.0):
    """Three unit Gaussians in a random orientation, with centers `distance` apart."""
    classes = np.arange(n) % 3
    centers = np.linalg.qr(rng.normal(size=(dimension, 3)))[0].T * distance / 2**0.5
    return centers[classes] + rng.normal(size=(n, dimension)), classes
