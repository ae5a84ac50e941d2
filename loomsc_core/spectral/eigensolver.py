"""Leading eigenpairs of a normalized affinity, by Chebyshev-filtered block iteration.

A block method is required: separated clusters repeat the eigenvalue 1, and a single-vector solver
can miss copies of it.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from loomsc_core.compute import linalg
from loomsc_core.compute.context import FitContext
from loomsc_core.compute.decomposition import Operator

_MAX_ROUNDS, _MAX_DEGREE = 60, 100  # Bound the time spent on a spectrum without gaps.
_MAX_LOG_GAIN = 9  # If the filter amplifies a column by more, float32 loses the other columns.
_MAX_RESIDUAL_LOG_GAIN = 16  # The same for modes nearly absent from the block, such as the first.
_LOCK_FRACTION = 0.3  # A mode whose residual is below this fraction of the target is locked.
_OVERSHOOT = 1.5  # Filtering past the target avoids extra rounds that each just miss it.
_FLOAT32_RESIDUAL = 2e-5  # The smallest residual that float32 reaches reliably.
_DENSE_SIZE = 200  # Up to this size, a full decomposition is faster than iteration.


@dataclass(frozen=True, slots=True)
class Eigenpairs:
    """Leading eigenpairs of a normalized affinity."""

    values: Tensor  # Descending.
    vectors: Tensor  # One per column.
    residuals: Tensor  # ‖Gv − νv‖ of each, for eq. 53.

    def take_leading(self, n_modes: int) -> "Eigenpairs":
        """Return the first `n_modes` eigenpairs."""
        span = slice(n_modes)
        return Eigenpairs(self.values[span], self.vectors[:, span], self.residuals[span])


def find_leading_eigenpairs(
    operator: Operator,
    first_vector: Tensor,
    n_modes: int,
    context: FitContext,
    *,
    floor: float,
    tolerance: float,
    start: Tensor | None = None,
    relative: bool = False,
) -> Eigenpairs:
    """Find the leading eigenpairs of a symmetric operator whose largest eigenvalue is 1.

    Parameters
    ----------
    operator : Operator
        Multiplies a block (n, b) by the matrix.
    first_vector : Tensor of shape (n,)
        The known eigenvector for 1 (eq. 30).
    n_modes : int
        Number of leading eigenpairs.
    context : FitContext
        Device, random streams and progress reporting.
    floor : float
        Lower bound of the spectrum.
    tolerance : float
        Maximum residual norm of an eigenpair.
    start : Tensor | None of shape (n, b)
        Estimates of the other modes, and at least one more column; random by default.
    relative : bool
        Whether to refine close eigenvalues past `tolerance`, until they are resolved.

    Returns
    -------
    Eigenpairs
        min(n_modes, n) eigenpairs, with the residuals of eq. 53.
    """
    n_rows, first_vector = len(first_vector), (first_vector / first_vector.norm())[:, None]
    n_unknown = min(n_modes, n_rows) - 1
    if n_unknown == 0:
        return Eigenpairs(first_vector.new_ones(1), first_vector, first_vector.new_zeros(1))
    is_random = start is None
    if start is None:
        n_columns = 8 * round((n_unknown + max(8, n_unknown // 5)) / 8)  # Aligned for SIMD.
        n_columns = n_rows if n_rows <= _DENSE_SIZE else n_columns
        start = context.draw_normal("eigensolver", n_rows, n_columns)

    def apply_operator(block: Tensor) -> Tensor:
        context.report_progress()
        return operator(block)

    block = start[:, : n_rows - 1]
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        block = linalg.compute_qr_basis(torch.cat([first_vector, block], 1))[:, 1:].contiguous()
        image = apply_operator(block)
        reduced = linalg.compute_cross_products(block, image).double()
        values, rotation = linalg.decompose_symmetric(reduced)
        values, rotation = values.float(), rotation.T.float()
        block, image = (linalg.compute_inner_products(x, rotation) for x in (block, image))
        residuals = image.addcmul(block, values, value=-1).square_().sum(0)[:n_unknown].sqrt()
        host_values = torch.cat([residuals, values]).tolist()
        errors, estimates = host_values[:n_unknown], host_values[n_unknown:]
        max_error, last, cutoff = max(errors), estimates[n_unknown - 1], estimates[-1]
        target = max(_FLOAT32_RESIDUAL, 0.05 * (last - cutoff)) if relative else tolerance
        target = min(tolerance, target)
        if is_random:  # Where most eigenvalues are near 0, a random block has a small residual.
            target, is_random = min(target, max(_FLOAT32_RESIDUAL, max_error / 30)), False
        if max_error <= target or not rounds_left:
            break
        cutoff = min(max(cutoff, floor + 1e-3), 1 - 2e-4)
        center, radius = (cutoff + floor) / 2, (cutoff - floor) / 2  # Of the eigenvalues to damp.
        top = estimates[0] + errors[0]
        degree = _choose_degree(center, radius, last, top, _OVERSHOOT * max_error / target)
        active = slice(next(i for i, x in enumerate(errors) if x > target * _LOCK_FRACTION), None)
        terms = block[:, active], image[:, active]
        block[:, active] = _apply_filter(apply_operator, *terms, center, radius, degree)
    return Eigenpairs(
        torch.cat([values.new_ones(1), values[:n_unknown].clamp(floor, 1)]),
        torch.cat([first_vector, block[:, :n_unknown]], 1),
        torch.cat([residuals.new_zeros(1), residuals]),
    )


def _choose_degree(center: float, radius: float, last: float, top: float, gain: float) -> int:
    """Return the degree that amplifies `last` by `gain`, limited by the largest value `top`."""

    def compute_log_gain(value: float) -> float:
        return math.acosh(max((value - center) / radius, 1 + 1e-6))

    max_degree = _MAX_LOG_GAIN / compute_log_gain(top)
    max_degree = min(max_degree, _MAX_RESIDUAL_LOG_GAIN / compute_log_gain(1))
    return int(min(math.ceil(math.acosh(gain) / compute_log_gain(last)), max_degree, _MAX_DEGREE))


def _apply_filter(
    operator: Operator, block: Tensor, image: Tensor, center: float, radius: float, degree: int
) -> Tensor:
    """Apply the Chebyshev polynomial that is small within `radius` of `center`."""
    previous, block = block.contiguous(), image.sub(block, alpha=center).div_(radius)
    for step in range(degree - 1):
        # Only the span matters, so every other pair of terms keeps the opposite sign.
        next_term = operator(block).sub_(block, alpha=center)
        previous, block = block, previous.sub_(next_term, alpha=(-1) ** step * 2 / radius)
    return block
