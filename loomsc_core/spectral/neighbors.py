"""The largest self-expression coefficients of each sample, and edge weights from them."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.linalg import compute_inner_products, compute_squared_norms
from loomsc_core.result import SHARPENING_EXPONENT

_MIN_SIMILARITY = 1e-6  # Prevents division by zero for an all-zero row.
_RECONSTRUCTION_EXPONENT = 3  # Suppresses neighbors that contribute little.


@dataclass(frozen=True, slots=True)
class Neighbors:
    """Neighbor lists of shape (n_samples, n_neighbors), by descending similarity."""

    indices: Tensor
    similarities: Tensor  # From 0 to 1.
    signs: Tensor


def find_nearest_neighbors(
    rows: Tensor, n_neighbors: int, context: FitContext, *, signed: bool, stride: int = 1
) -> Neighbors:
    """Find the exact nearest neighbors by cosine. A row is its own only if it is alone.

    Parameters
    ----------
    rows : Tensor of shape (n, m)
        Unit rows.
    n_neighbors : int
        Number of neighbors per sample.
    context : FitContext
        Device, random streams and progress reporting.
    signed : bool
        Whether p and −p are distinct points.
    stride : int
        Only every `stride`-th row is queried.

    Returns
    -------
    Neighbors
        min(n_neighbors, n − 1) neighbors for each queried row.
    """
    indices, values = _search_inner_products(rows, None, n_neighbors, context, signed, stride)
    if signed:
        return Neighbors(indices, (1 + values.clamp(-1, 1)) / 2, torch.ones_like(values))
    return Neighbors(indices, values.abs(), values.sign())


def find_euclidean_neighbors(
    rows: Tensor, n_neighbors: int, context: FitContext
) -> tuple[Tensor, Tensor]:
    """Return the indices and distances (n, n_neighbors) of the nearest rows, nearest first."""
    bias = compute_squared_norms(rows) / -2
    indices, _ = _search_inner_products(rows, bias, n_neighbors, context, True, 1)

    def measure_chunk(chunk: slice) -> list[Tensor]:  # Inner products cannot resolve near rows.
        return [F.embedding(indices[chunk], rows).sub_(rows[chunk, None]).norm(dim=2)]

    (distances,) = context.map_chunks(len(rows), indices.shape[1] * rows.shape[1], measure_chunk)
    distances, order = distances.sort(dim=1, stable=True)
    return indices.gather(1, order), distances


def _search_inner_products(
    rows: Tensor,
    bias: Tensor | None,
    n_neighbors: int,
    context: FitContext,
    signed: bool,
    stride: int,
) -> tuple[Tensor, Tensor]:
    """Return, for each query q, the other rows p with the largest ⟨p, q⟩ + bias(p)."""
    n_rows = len(rows)
    n_neighbors = max(1, min(n_neighbors, n_rows - 1))
    queries = torch.arange(0, n_rows, stride, device=rows.device)
    # The largest coefficients lie in the groups with the largest maxima, and a maximum is much
    # cheaper than a sort. The same holds for groups of groups.
    depth = max(1, round((n_rows / n_neighbors) ** (1 / 3)))
    query_rows = rows
    if bias is not None:
        rows, query_rows = torch.cat([rows, bias[:, None]], 1), F.pad(rows, (0, 1), value=1)
    padded = F.pad(rows, (0, 0, 0, -n_rows % depth**2))
    offsets = torch.arange(depth, device=rows.device)[:, None, None]
    min_coefficient = -1e30 if signed else 0

    def expand_top_groups(maxima: Tensor, subset: Tensor | None = None) -> Tensor:
        """Return the indices, one level down, of the groups with the largest maxima."""
        eligible = maxima if subset is None else maxima.gather(0, subset)
        best = eligible.topk(min(n_neighbors + 1, len(eligible)), 0, sorted=False).indices
        best = best if subset is None else subset.gather(0, best)
        return (best + len(maxima) * offsets).flatten(0, 1)

    def search_chunk(chunk: slice) -> tuple[Tensor, Tensor]:
        # One column per query: the product is faster with the smaller operand second.
        query = queries[None, chunk]
        coefficients = compute_inner_products(padded, query_rows[query[0]])
        coefficients.scatter_(0, query, min_coefficient)
        coefficients[n_rows:] = min_coefficient
        stacked = coefficients.unflatten(0, (depth, -1))
        maxima = stacked.amax(0) if signed else stacked.amax(0).maximum(stacked.amin(0).neg_())
        groups = expand_top_groups(maxima.unflatten(0, (depth, -1)).amax(0))
        indices = expand_top_groups(maxima, groups)
        values = coefficients.gather(0, indices)
        ranking = (values if signed else values.abs()).masked_fill(indices >= n_rows, -4e30)
        top = ranking.masked_fill_(indices == query, -3e30).topk(n_neighbors, 0).indices
        return indices.gather(0, top).T, values.gather(0, top).T

    indices, values = context.map_chunks(len(queries), n_rows // 2, search_chunk)
    return indices, values


def compute_power_weights(neighbors: Neighbors, n_neighbors: int) -> Tensor:
    """Compute edge weights as a power of the similarity relative to the nearest neighbor.

    Parameters
    ----------
    neighbors : Neighbors
        Neighbor lists, by descending similarity.
    n_neighbors : int
        Number of neighbors per sample.

    Returns
    -------
    Tensor of shape (n_samples, n_neighbors)
        Weights in (0, 1]; column 0 equals 1.
    """
    similarities = neighbors.similarities[:, :n_neighbors].clamp_min(_MIN_SIMILARITY)
    return (similarities / similarities[:, :1]) ** SHARPENING_EXPONENT


def compute_reconstruction_weights(
    rows: Tensor, neighbors: Neighbors, n_neighbors: int, context: FitContext
) -> Tensor:
    """Compute edge weights from a non-negative reconstruction of each row by its neighbors.

    A neighbor that lies behind another gets no weight, so a sample on a curve keeps about two
    neighbors and a sample in a cloud keeps more.

    Parameters
    ----------
    rows : Tensor of shape (n_samples, m)
        Unit rows.
    neighbors : Neighbors
        Neighbor lists, by descending similarity.
    n_neighbors : int
        Number of neighbors per sample.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    Tensor of shape (n_samples, n_neighbors)
        Weights in [0, 1].
    """
    indices, signs = neighbors.indices[:, :n_neighbors], neighbors.signs[:, :n_neighbors]
    identity = torch.eye(indices.shape[1], device=rows.device)

    def solve_chunk(chunk: slice) -> list[Tensor]:
        aligned = F.embedding(indices[chunk], rows).mul_(signs[chunk, :, None])
        differences = aligned.sub_(rows[chunk, None])
        scale = compute_squared_norms(differences[:, :3].flatten(1))[:, None, None] / 3
        system = differences @ differences.mT / scale.clamp_min(1e-12) + identity
        active = torch.ones_like(signs[chunk])
        for _ in range(3):  # Non-negative least squares: drop the negative, and solve again.
            masked = torch.where(active[:, None] * active[:, :, None] > 0, system, identity)
            solution = torch.linalg.solve_ex(masked, active).result.nan_to_num(0, 0, 0)
            active = (solution > 0).float()
        return [solution.clamp_min(0)]

    (weights,) = context.map_chunks(len(rows), n_neighbors * rows.shape[1], solve_chunk)
    weights[:, 0].clamp_min_(1e-12)
    return (weights / weights.amax(1, keepdim=True)) ** _RECONSTRUCTION_EXPONENT
