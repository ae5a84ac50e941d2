"""Dense linear algebra on tall matrices, in chunks of rows. Samples are rows."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight

from loomsc_core.compute.devices import get_chunk_size

# Below this many multiplications, the setup of a faster method costs more than it saves.
_LARGE_PRODUCT = 2**24
_GRAM_BAND = 384  # Columns per band; bands skip the lower triangle.
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


def _is_convolution_faster(rows: Tensor, n_outputs: int) -> bool:
    """On a CPU, torch sends a 1×1 convolution to oneDNN and a matrix product to MKL.

    MKL leaves the AVX-512 units of AMD processors unused. Without those units it is the faster.
    """
    is_large = rows.numel() * n_outputs >= _LARGE_PRODUCT
    return _HAS_AVX512 and is_large and rows.is_cpu and rows.dtype == torch.float32


def compute_inner_products(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `rows @ weight.T + bias`.

    Parameters
    ----------
    rows : Tensor of shape (n, d)
        Left operand.
    weight : Tensor of shape (m, d)
        Right operand.
    bias : Tensor | None of shape (m,)
        Added to each row.

    Returns
    -------
    Tensor of shape (n, m)
        The products.
    """
    (n, d), m = rows.shape, len(weight)
    if not _is_convolution_faster(rows, m):
        return F.linear(rows, weight, bias)
    pixels = rows.contiguous().view(1, n, 1, d).permute(0, 3, 1, 2)
    kernel = weight.contiguous().view(m, d, 1, 1)
    return F.conv2d(pixels, kernel, bias).permute(0, 2, 3, 1).view(n, m)


def compute_cross_products(left: Tensor, right: Tensor) -> Tensor:
    """Compute `left.T @ right`.

    Parameters
    ----------
    left : Tensor of shape (n, a)
        Left operand.
    right : Tensor of shape (n, b)
        Right operand.

    Returns
    -------
    Tensor of shape (a, b)
        The products, summed over the rows.
    """
    (n, a), b = left.shape, right.shape[1]
    if not _is_convolution_faster(left, b):
        return left.T @ right
    # The weight gradient of the same convolution needs no transposed copy.
    outputs, inputs = (x.contiguous().view(1, n, 1, -1).permute(0, 3, 1, 2) for x in (left, right))
    product: Tensor = conv2d_weight(inputs, (a, b, 1, 1), outputs)
    return product.reshape(a, b)


def multiply_sparse(columns: Tensor, offsets: Tensor, values: Tensor, block: Tensor) -> Tensor:
    """Multiply a CSR matrix by a dense one; torch's fastest way, and deterministic on CUDA.

    Parameters
    ----------
    columns : Tensor of shape (n_stored,)
        Column indices.
    offsets : Tensor of shape (n + 1,)
        Start of each row.
    values : Tensor of shape (n_stored,)
        Stored values.
    block : Tensor of shape (d, m)
        Dense operand.

    Returns
    -------
    Tensor of shape (n, m)
        The product.
    """
    options: dict[str, Any] = {"mode": "sum", "include_last_offset": True}
    block = block.contiguous()
    return F.embedding_bag(columns, block, offsets, per_sample_weights=values, **options)


def compute_gram(rows: Tensor) -> Tensor:
    """Compute `rows.T @ rows`, accumulated in float64 so that rounding does not grow with n.

    Parameters
    ----------
    rows : Tensor of shape (n, m)
        The matrix.

    Returns
    -------
    Tensor of shape (m, m)
        Its Gram matrix, in float64.
    """
    total = rows.new_zeros((rows.shape[1],) * 2, dtype=torch.float64)
    width = rows.shape[1]
    band = width if width < 2 * _GRAM_BAND else _GRAM_BAND
    for chunk in rows.split(max(4096, get_chunk_size(width, rows.device))):
        for start in range(0, width, band):
            span = slice(start, start + band)
            total[span, start:] += compute_cross_products(chunk[:, span], chunk[:, start:])
    for end in range(band, width, band):
        total[end:, end - band : end] = total[end - band : end, end:].T
    return total


def decompose_symmetric(symmetric: Tensor) -> tuple[Tensor, Tensor]:
    """Return the eigenvalues (m,), descending, and the eigenvectors (m, m) as columns."""
    values, vectors = torch.linalg.eigh(symmetric)
    return values.flip(0), vectors.flip(1)


def subtract_identity(matrix: Tensor) -> Tensor:
    """Return `matrix` − I."""
    return matrix - torch.eye(len(matrix), device=matrix.device)


def compute_orthogonality_error(columns: Tensor) -> float:
    """Return ‖PᵀP − I‖ in the Frobenius norm."""
    return float(subtract_identity(compute_gram(columns)).norm())


def compute_qr_basis(columns: Tensor) -> Tensor:
    """Compute Q of the thin QR decomposition.

    Cholesky QR uses only matrix products but squares the condition number, which a second pass
    corrects. Nearly dependent columns fall back to Householder QR.

    Parameters
    ----------
    columns : Tensor of shape (n, m)
        The matrix.

    Returns
    -------
    Tensor of shape (n, m)
        An orthonormal basis of its span.
    """
    n, m = columns.shape
    if n * m * m >= _LARGE_PRODUCT:
        basis, identity = columns, torch.eye(m, device=columns.device)
        for _ in range(2):
            products = compute_cross_products(basis, basis)
            lower, failed = torch.linalg.cholesky_ex(products)
            inverse = torch.linalg.solve_triangular(lower, identity, upper=False)
            basis = compute_inner_products(basis, inverse)
        # Within this distance of orthonormal, one round reaches float32's precision.
        if ((products - identity).norm() < 0.5) & (failed == 0):
            return basis
    completed: Tensor = torch.linalg.qr(columns).Q
    return completed


def normalize_rows(rows: Tensor) -> Tensor:
    """Scale each row of an (n, d) matrix to unit length; zero rows stay zero."""
    norms: Tensor = torch.linalg.vector_norm(rows, dim=1, keepdim=True)
    return rows / norms.clamp_min(1e-20)


def compute_squared_norms(rows: Tensor) -> Tensor:
    """Return the squared norm (n,) of each row of an (n, d) matrix."""
    norms: Tensor = torch.linalg.vector_norm(rows, dim=1)
    return norms.square()


def select_evenly_spaced(n_rows: int, max_rows: int, device: torch.device) -> Tensor:
    """Return at most `max_rows` evenly spaced indices below `n_rows`."""
    n_selected = min(n_rows, max_rows)
    return torch.arange(n_selected, device=device) * n_rows // max(1, n_selected)


def subsample_rows(rows: Tensor, max_rows: int) -> Tensor:
    """Return at most `max_rows` evenly spaced rows."""
    n_rows = len(rows)
    return rows if n_rows <= max_rows else rows[select_evenly_spaced(n_rows, max_rows, rows.device)]


def compute_squared_distances(rows: Tensor, centroids: Tensor) -> Tensor:
    """Return the squared distances (n, k) from rows (n, d) to centroids (k, d)."""
    distances = compute_inner_products(rows, -2 * centroids, compute_squared_norms(centroids))
    return distances.add_(compute_squared_norms(rows)[:, None]).clamp_min_(0)


def sum_by_group(rows: Tensor, groups: Tensor, n_groups: int) -> Tensor:
    """Sum the rows of each group; unlike `index_add_`, reproducibly on CUDA.

    Parameters
    ----------
    rows : Tensor of shape (n, ...)
        Values to sum.
    groups : Tensor of shape (n,)
        Group index of each row.
    n_groups : int
        Number of groups.

    Returns
    -------
    Tensor of shape (n_groups, ...)
        The sums.
    """
    sums = rows.new_zeros((n_groups, *rows.shape[1:]))
    if rows.is_cpu:
        return sums.index_add_(0, groups, rows)
    return sums.index_put_((groups,), rows, accumulate=True)


def count_by_group(groups: Tensor, n_groups: int) -> Tensor:
    """Return the group sizes (n_groups,); unlike `bincount`, without a device synchronization."""
    return groups.new_zeros(n_groups).scatter_add_(0, groups, torch.ones_like(groups))


def average_by_group(rows: Tensor, groups: Tensor, n_groups: int) -> Tensor:
    """Return the mean row (n_groups, d) of each group, or zero for an empty group."""
    sizes = count_by_group(groups, n_groups).clamp_min(1)
    return sum_by_group(rows, groups, n_groups) / sizes[:, None]


def split_by_group(groups: Tensor, n_groups: int) -> tuple[Tensor, ...]:
    """Return the ascending row indices of each group."""
    return tuple(groups.argsort(stable=True).split(count_by_group(groups, n_groups).tolist()))
