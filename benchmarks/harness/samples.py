"""Small synthetic inputs with known labels."""

import io

import numpy as np


def make_plane_samples(
    n_per_plane: int = 40, *, n_planes: int = 3, n_features: int = 16, seed: int = 0
):
    """Return points on random planes through the origin, and each point's plane index."""
    rng = np.random.default_rng(seed)
    parts = [
        rng.normal(size=(n_per_plane, 2)) @ rng.normal(size=(2, n_features))
        for _ in range(n_planes)
    ]
    return np.concatenate(parts).astype(np.float32), np.repeat(np.arange(n_planes), n_per_plane)


def encode_npy(array: np.ndarray) -> bytes:
    """Return `array` as the content of an npy file."""
    output = io.BytesIO()
    np.save(output, array)
    return output.getvalue()
