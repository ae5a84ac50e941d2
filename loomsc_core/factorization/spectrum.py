"""The singular spectrum of the features, and estimates of their rank."""

from dataclasses import dataclass

from torch import Tensor

from loomsc_core.compute import linalg
from loomsc_core.compute.decomposition import approximate_eigenpairs, iterate_subspace

_MAX_GRAM_SIDE = 2048  # Wider features are decomposed from a subsample of this many rows.
_CORRECTED_AXES, _CORRECTION_ITERATIONS = 400, 3  # All rows then correct the axes that views use.
_MAX_FLOAT64_MULTIPLICATIONS = 2**29  # Below this, float64 costs little.
_MIN_GAP_RATIO = 3  # Of consecutive energies; noise does not fall this steeply.


@dataclass(frozen=True, slots=True)
class Spectrum:
    """The right singular vectors whose energy exceeds rounding error."""

    axes: Tensor  # (rank, features), orthonormal rows
    energies: Tensor  # β of eq. 4, descending
    shape: tuple[int, int]  # Of the matrix that the energies come from.

    @property
    def rank(self) -> int:
        return len(self.energies)

    @property
    def deviations(self) -> Tensor:
        return (self.energies / self.shape[0]).sqrt()

    def estimate_signal_rank(self) -> int:
        """Count the axes above white noise, by Gavish and Donoho's threshold."""
        side = min(self.shape)
        if self.rank <= side // 2:
            return self.rank
        aspect = side / max(self.shape)
        threshold = 0.56 * aspect**3 - 0.95 * aspect**2 + 1.82 * aspect + 1.43
        return max(1, int((self.energies > threshold**2 * self.energies[side // 2]).sum()))

    def find_last_spectral_gap(self) -> int:
        """Return the number of axes before the last steep fall in energy, or else the rank."""
        if self.rank < 0.9 * min(self.shape):
            return self.rank
        # The smallest energies of a nearly square matrix fall steeply by chance.
        leading = self.energies[: max(2, int(0.9 * self.rank))]
        gaps = (leading[:-1] > _MIN_GAP_RATIO * leading[1:]).nonzero()
        return int(gaps[-1]) + 1 if len(gaps) else self.rank


def compute_spectrum(features: Tensor, max_axes: int | None = None) -> Spectrum:
    """Compute the SVD whose leading axes solve the factor problem (Proposition 2, eq. 16).

    Parameters
    ----------
    features : Tensor of shape (n, d)
        Features Z of the landmarks.
    max_axes : int | None
        If given, only this many axes are computed, and the weakest are approximate.

    Returns
    -------
    Spectrum
        The axes and their energies.
    """
    is_wide = features.shape[1] > _MAX_GRAM_SIDE
    rows = linalg.subsample_rows(features, _MAX_GRAM_SIDE) if is_wide else features
    n, d = rows.shape
    use_float64 = n * d * min(n, d) <= _MAX_FLOAT64_MULTIPLICATIONS
    rows = rows.double() if use_float64 else rows
    gram = linalg.compute_inner_products(rows, rows) if n < d else linalg.compute_gram(rows)
    if max_axes:
        energies, vectors = approximate_eigenpairs(gram.to(rows.dtype), max_axes)
    else:
        energies, vectors = linalg.decompose_symmetric(gram.to(rows.dtype))
    rank = max(1, int((energies > energies[0] * (1e-12 if use_float64 else 1e-6)).sum()))
    energies, vectors = energies[:rank].clamp_min(1e-30), vectors[:, :rank]
    axes = linalg.compute_cross_products(vectors / energies.sqrt(), rows) if n < d else vectors.T
    axes = axes.float().contiguous()

    def multiply_gram(block: Tensor) -> Tensor:
        coordinates = linalg.compute_inner_products(features, block.T)
        return linalg.compute_cross_products(features, coordinates)

    if n < len(features):
        start = axes[:_CORRECTED_AXES].T
        axes[:_CORRECTED_AXES] = iterate_subspace(multiply_gram, start, _CORRECTION_ITERATIONS).T
    return Spectrum(axes, energies.float(), (n, d))
