"""The quadratic affinity A = (PPᵀ)∘² and its exact spectrum, without forming A (Section III-F).

A mode of the reduced problem is held as the m×m matrix smat(v), a quadratic form.
"""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from loomsc_core.compute import linalg
from loomsc_core.compute.context import FitContext
from loomsc_core.compute.devices import fits_workspace, get_chunk_size
from loomsc_core.spectral.eigensolver import Eigenpairs, find_leading_eigenpairs
from loomsc_core.validation import MAX_DIRECT_WIDTH, validate_width

EXACT_TOLERANCE = 1e-4  # Well below the residual that eq. 53 accepts.
_MAX_DENSE_ROWS = 2048  # Up to this size, block sums are faster from A itself.
_FORM_ROWS = 1536  # Forms are summed in groups of this many rows, which fit in the cache.
_FORM_BAND = 128  # Columns per band; bands skip the lower triangle.


@dataclass(frozen=True, slots=True)
class Modes:
    """Eigenpairs of the normalized affinity, and the forms that extend them to new samples."""

    eigenpairs: Eigenpairs  # The vectors are H of eq. 31; zero-degree samples have zero rows.
    forms: Tensor  # (n_modes, m, m)


def evaluate_forms(rows: Tensor, forms: Tensor) -> Tensor:
    """Evaluate pᵀ S p for each row p and each form S.

    Parameters
    ----------
    rows : Tensor of shape (n, m)
        Factor rows.
    forms : Tensor of shape (n_modes, m, m)
        Symmetric matrices.

    Returns
    -------
    Tensor of shape (n, n_modes)
        The values.
    """
    n_modes, width, _ = forms.shape
    images = linalg.compute_inner_products(rows, forms.reshape(-1, width))
    return images.view(len(rows), n_modes, width).mul_(rows[:, None]).sum(2)


def sum_outer_products(rows: Tensor, weights: Tensor) -> Tensor:
    """Compute Σ w p pᵀ for each column w of the weights.

    Parameters
    ----------
    rows : Tensor of shape (n, m)
        Factor rows p.
    weights : Tensor of shape (n, b)
        Weight of each row in each sum.

    Returns
    -------
    Tensor of shape (b, m, m)
        The sums.
    """
    columns, weights = rows.T.contiguous(), weights.T.contiguous()[:, None]
    sums = rows.new_empty((len(weights), len(columns), len(columns)))
    for start in range(0, len(columns), _FORM_BAND):
        band = slice(start, start + _FORM_BAND)
        weighted = weights * columns[band]
        upper = linalg.compute_inner_products(weighted.flatten(0, 1), columns[start:])
        upper = upper.unflatten(0, weighted.shape[:2])
        sums[:, start:, band], sums[:, band, start:] = upper.mT, upper
    return sums


def multiply_moments(moments: Tensor) -> Tensor:
    """Return the affinity (k, k) between groups: the inner products of their Σ p pᵀ (k, m, m)."""
    flattened = moments.flatten(1)
    return linalg.compute_inner_products(flattened, flattened).double().clamp_min(0)


class QuadraticOperator:
    """The affinity of eq. 24 for an orthonormal factor P of shape (n_samples, width)."""

    def __init__(self, factor: Tensor) -> None:
        self.factor = factor
        self.n_samples, self.width = factor.shape
        self.degrees = linalg.compute_squared_norms(factor)  # Eq. 27.
        self.scale = torch.where(self.degrees > 1e-30, self.degrees.rsqrt(), 0)[:, None]

    def compute_moments(self, groups: Tensor, n_groups: int) -> Tensor:
        """Return Σ p pᵀ of each group, of shape (n_groups, width, width)."""
        moments = self.factor.new_zeros((n_groups, self.width, self.width))
        chunk_size = get_chunk_size(4 * self.width, self.factor.device)
        for moment, members in zip(moments, linalg.split_by_group(groups, n_groups), strict=True):
            for chunk in members.split(chunk_size):
                rows = self.factor.index_select(0, chunk)
                moment += linalg.compute_cross_products(rows, rows)
        return moments

    def sum_blocks(self, groups: Tensor, n_groups: int) -> Tensor:
        """Return the total affinity (n_groups, n_groups) between each pair of groups."""
        if self.n_samples <= _MAX_DENSE_ROWS:
            affinity = linalg.compute_inner_products(self.factor, self.factor).square_()
            row_sums = linalg.sum_by_group(affinity, groups, n_groups)
            return linalg.sum_by_group(row_sums.T, groups, n_groups).double()
        return multiply_moments(self.compute_moments(groups, n_groups))

    def select_solver(self, n_modes: int, *, is_warm: bool) -> str:
        """Return the solver that needs the fewest multiplications."""
        n, m, block = self.n_samples, self.width, n_modes + (2 if is_warm else 10)
        q, n_passes = m * (m + 1) // 2, 4 if is_warm else 30
        n_tile_passes = 1 if fits_workspace(n * n) else n_passes
        multiplications = {
            "implicit": n_passes * 2 * n * m * m * block,
            "tiled": n * n * (n_tile_passes * m + n_passes * block) + n * m * m * n_modes,
            "direct": n * q * q + 30 * q**3 if m <= MAX_DIRECT_WIDTH else math.inf,
        }
        return min(multiplications, key=lambda name: multiplications[name])

    def compute_modes(
        self,
        n_modes: int,
        solver: str,
        context: FitContext,
        initial_forms: Tensor | None = None,
        tolerance: float = EXACT_TOLERANCE,
    ) -> Modes:
        """Compute the leading modes of the normalized affinity (Proposition 5, eq. 31).

        Parameters
        ----------
        n_modes : int
            Number of leading eigenpairs.
        solver : str
            "direct", "implicit" or "tiled".
        context : FitContext
            Device, random streams and progress reporting.
        initial_forms : Tensor | None of shape (b, width, width)
            Warm start of the implicit solver; see `compute_warm_start`.
        tolerance : float
            Maximum residual norm of an eigenpair.

        Returns
        -------
        Modes
            At most `n_modes` modes.
        """
        n_modes = min(n_modes, self.n_samples, self.width * (self.width + 1) // 2)
        if solver == "tiled":
            eigenpairs = self.solve_tiled(n_modes, context, tolerance)
            scaled = eigenpairs.vectors / eigenpairs.values.clamp_min(1e-12).sqrt()
            return Modes(eigenpairs, self.apply_adjoint(scaled, context))
        if solver == "direct":
            reduced, images = self._solve_direct(n_modes, context)
        else:
            reduced, images = self._solve_implicit(n_modes, context, initial_forms, tolerance)
        vectors = images / reduced.values.clamp_min(1e-12).sqrt()
        forms = reduced.vectors.T.reshape(-1, self.width, self.width)
        return Modes(Eigenpairs(reduced.values, vectors, reduced.residuals), forms)

    def apply_operator(self, forms: Tensor, context: FitContext) -> Tensor:
        """Compute B v, the first half of eq. 33.

        Parameters
        ----------
        forms : Tensor of shape (b, width, width)
            Vectors v of the reduced problem.
        context : FitContext
            Device, random streams and progress reporting.

        Returns
        -------
        Tensor of shape (n_samples, b)
            Their values on the samples.
        """

        def evaluate_chunk(chunk: slice) -> list[Tensor]:
            return [evaluate_forms(self.factor[chunk], forms)]

        (values,) = context.map_chunks(self.n_samples, len(forms) * self.width, evaluate_chunk)
        return values.mul_(self.scale)

    def apply_adjoint(self, block: Tensor, context: FitContext) -> Tensor:
        """Compute Bᵀ h, the second half of eq. 33.

        Parameters
        ----------
        block : Tensor of shape (n_samples, b)
            Vectors h on the samples.
        context : FitContext
            Device, random streams and progress reporting.

        Returns
        -------
        Tensor of shape (b, width, width)
            The forms.
        """
        forms = block.new_zeros((block.shape[1], self.width, self.width))
        group_size = max(1, _FORM_ROWS // self.width)
        for sums, weights in zip(forms.split(group_size), block.split(group_size, 1), strict=True):
            for chunk in context.iterate_chunks(self.n_samples, len(sums) * self.width):
                sums += sum_outer_products(self.factor[chunk], weights[chunk] * self.scale[chunk])
        return forms

    def solve_tiled(self, n_modes: int, context: FitContext, tolerance: float) -> Eigenpairs:
        """Iterate on BBᵀ in bands of rows, which is fastest for few, wide rows.

        Parameters
        ----------
        n_modes : int
            Number of leading eigenpairs.
        context : FitContext
            Device, random streams and progress reporting.
        tolerance : float
            Maximum residual norm of an eigenpair.

        Returns
        -------
        Eigenpairs
            Eigenpairs of the normalized affinity.
        """
        rows = self.factor * self.scale.sqrt()

        def compute_band(chunk: slice) -> Tensor:
            return linalg.compute_inner_products(rows[chunk], rows).square_()

        n, cached = self.n_samples, None
        if fits_workspace(n * n):
            cached = context.map_chunks(n, n // 2, lambda x: [compute_band(x)])

        def multiply_block(block: Tensor) -> Tensor:
            columns = block.T.contiguous()
            if cached:
                return linalg.compute_inner_products(cached[0], columns)
            multiply = partial(linalg.compute_inner_products, weight=columns)
            return context.map_chunks(n, n // 2, lambda x: [multiply(compute_band(x))])[0]

        first = self.degrees.sqrt()
        return find_leading_eigenpairs(
            multiply_block, first, n_modes, context, floor=0, tolerance=tolerance
        )

    def _solve_implicit(
        self, n_modes: int, context: FitContext, initial_forms: Tensor | None, tolerance: float
    ) -> tuple[Eigenpairs, Tensor]:
        m = self.width
        first = torch.eye(m, device=context.device).flatten() / math.sqrt(m)
        # The solution lies in the span of the last block, which saves one operator application.
        latest = [first.new_zeros((m * m, 0)), first.new_zeros((self.n_samples, 0))]

        def multiply_block(block: Tensor) -> Tensor:
            latest[:] = block, self.apply_operator(block.T.reshape(-1, m, m), context)
            return self.apply_adjoint(latest[1], context).flatten(1).T

        start = None if initial_forms is None else initial_forms.flatten(1).T
        eigenpairs = find_leading_eigenpairs(
            multiply_block, first, n_modes, context, floor=0, tolerance=tolerance, start=start
        )
        other_vectors = latest[1] @ (latest[0].T @ eigenpairs.vectors[:, 1:])
        return eigenpairs, torch.cat([(self.degrees / m).sqrt()[:, None], other_vectors], 1)

    def _solve_direct(self, n_modes: int, context: FitContext) -> tuple[Eigenpairs, Tensor]:
        m = self.width
        validate_width(m, MAX_DIRECT_WIDTH, "solver=direct", "solver")
        first, second = torch.triu_indices(m, m, device=context.device)
        svec_scale = torch.where(first == second, 1, math.sqrt(2))
        reduced = self.factor.new_zeros((len(first),) * 2, dtype=torch.float64)
        for chunk in context.iterate_chunks(self.n_samples, min(len(first), 1024)):
            rows = self.factor[chunk]
            lifted = rows[:, first] * rows[:, second] * svec_scale * self.scale[chunk]
            reduced += linalg.compute_gram(lifted)  # Eq. 28.
        # Raising the analytic mode to 2 keeps it first and apart from other copies of 1.
        analytic = (first == second).double() / math.sqrt(m)
        values, vectors = linalg.decompose_symmetric(reduced + torch.outer(analytic, analytic))
        values, vectors = values[:n_modes].clamp(0, 1), vectors[:, :n_modes]
        values[0], vectors[:, 0] = 1, analytic
        residuals = (reduced @ vectors - vectors * values).norm(dim=0)
        forms = self.factor.new_zeros((n_modes, m, m))
        forms[:, first, second] = forms[:, second, first] = vectors.T.float() / svec_scale
        eigenpairs = Eigenpairs(values.float(), forms.flatten(1).T, residuals.float())
        return eigenpairs, self.apply_operator(forms, context)
