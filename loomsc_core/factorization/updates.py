"""The closed-form updates of the factors P and L in Algorithm 1."""

from dataclasses import dataclass

import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.decomposition import find_nearest_orthonormal
from loomsc_core.compute.linalg import compute_cross_products, compute_inner_products
from loomsc_core.spectral.kmeans import draw_seed_indices, fit_kmeans


@dataclass(frozen=True)
class Factors:
    """The factors of Z ≈ P Lᵀ. The field names are keys in checkpoints."""

    basis: Tensor  # L, (d, m)
    factor: Tensor  # P, (n, m)


def solve_procrustes(latent: Tensor, basis: Tensor) -> Tensor:
    """Compute the orthonormal P nearest to Z L (eq. 21).

    Parameters
    ----------
    latent : Tensor of shape (n, d)
        Latent codes Z.
    basis : Tensor of shape (d, m)
        Latent factor L.

    Returns
    -------
    Tensor of shape (n, m)
        P.
    """
    return find_nearest_orthonormal(compute_inner_products(latent, basis.T))


def update_factors(latent: Tensor, basis: Tensor) -> Factors:
    """Apply eqs. 21 and 22, up to a rotation of both factors.

    A rotation changes neither P Lᵀ nor the affinity, so a QR basis of Z L replaces its SVD.

    Parameters
    ----------
    latent : Tensor of shape (n, d)
        Latent codes Z.
    basis : Tensor of shape (d, m)
        Latent factor L.

    Returns
    -------
    Factors
        The next L and P.
    """
    factor = torch.linalg.qr(compute_inner_products(latent, basis.T)).Q.contiguous()
    return Factors(compute_cross_products(latent, factor), factor)


def initialize_basis(latent: Tensor, width: int, seeding: str, context: FitContext) -> Tensor:
    """Compute the first L.

    Parameters
    ----------
    latent : Tensor of shape (n, d)
        Latent codes Z.
    width : int
        Factor width m.
    seeding : str
        "samples" takes k-means++ seeds (Algorithm 1), "centroids" k-means centroids (Section IV).
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    Tensor of shape (d, width)
        L.
    """
    if seeding == "samples":
        return latent[draw_seed_indices(latent, width, context)[0]].T
    return fit_kmeans(latent, width, context, n_restarts=1)[1].T
