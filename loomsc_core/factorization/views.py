"""Views: maps from features to factor rows, one for each geometry that clusters can have."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from loomsc_core.compute import linalg
from loomsc_core.compute.context import FitContext
from loomsc_core.factorization.spectrum import Spectrum, compute_spectrum
from loomsc_core.model.steps import (
    FourierAugmentation,
    FourierFeatures,
    L2Normalizer,
    Linear,
    Shift,
    Step,
    StereographicProjection,
    apply_steps,
)
from loomsc_core.spectral.neighbors import find_nearest_neighbors

MAX_AXES = 300  # Wider views cost time and add mostly noise.
_INITIAL_WHITENING_ROWS, _WHITENING_ROWS = 2500, 8000  # The first pass only improves neighbors.
_WHITENING_NEIGHBORS = 2  # The nearest are the most likely to share the sample's cluster.
_SUBSPACE_RIDGE, _AFFINE_RIDGE = 0.1, 1.0  # Relative to the mean scatter; higher whitens less.
_MAX_LENGTH_RATIO = 3  # Longer rows are shortened, so that outliers do not determine the axes.


@dataclass(frozen=True, slots=True)
class View:
    """Factor rows of the landmarks, and the fitted steps that compute them from features."""

    geometry: str
    steps: list[Step]
    rows: Tensor  # The landmarks after the steps, (n_landmarks, width).

    @property
    def width(self) -> int:
        return self.rows.shape[1]

    @property
    def signed(self) -> bool:
        """Whether p and −p are distinct points; in a subspace they are not."""
        return self.geometry == "affine"


class ViewFactory:
    """Builds views of features (n, d), and caches the decompositions that they share.

    `density` (n,) is the number of samples that each row represents.
    """

    def __init__(self, values: Tensor, context: FitContext, density: Tensor | None = None) -> None:
        self.values, self.context = values, context
        self.density = values.new_ones(len(values)) if density is None else density
        self._partial_spectra: dict[int, Spectrum] = {}
        self._views: dict[tuple[str, int], View] = {}

    def subsample(self, max_rows: int) -> Self:
        """Return a factory for at most `max_rows` evenly spaced rows."""
        if len(self.values) <= max_rows:
            return self
        values, density = (linalg.subsample_rows(x, max_rows) for x in (self.values, self.density))
        return type(self)(values, self.context, density)

    @cached_property
    def directions(self) -> Tensor:
        return linalg.normalize_rows(self.values)

    @cached_property
    def linear_spectrum(self) -> Spectrum:
        return compute_spectrum(self.directions)

    def get_leading_spectrum(self, width: int) -> Spectrum:
        """Return at least `width` axes of `linear_spectrum`; a partial one if that is faster."""
        n_axes = max(width, MAX_AXES)
        if min(self.values.shape) < 3 * n_axes:
            return self.linear_spectrum
        if n_axes not in self._partial_spectra:
            self._partial_spectra[n_axes] = compute_spectrum(self.directions, n_axes)
        return self._partial_spectra[n_axes]

    @cached_property
    def center(self) -> Tensor:
        return linalg.subsample_rows(self.values, 512).median(0).values

    @cached_property
    def centered_spectrum(self) -> Spectrum:
        offsets = self.values - self.center
        lengths = offsets.norm(dim=1, keepdim=True)
        typical_length = linalg.subsample_rows(lengths, 2**16).quantile(0.98, interpolation="lower")
        limit = _MAX_LENGTH_RATIO * typical_length
        return compute_spectrum(offsets * (limit / lengths).nan_to_num(1).clamp(1e-30, 1))

    def get_view(self, geometry: str, width: int) -> View:
        """Return a view for the sharpened affinity, building it on first use.

        Parameters
        ----------
        geometry : str
            "subspace", "whitened" or "affine".
        width : int
            Factor width m.

        Returns
        -------
        View
            A view of at most `width` columns.
        """
        builders = {
            "subspace": self._build_subspace,
            "whitened": self._build_whitened,
            "affine": self._build_affine,
        }
        if (geometry, width) not in self._views:
            self._views[geometry, width] = builders[geometry](width)
        return self._views[geometry, width]

    def build_projector(self, width: int) -> View:
        """Build the paper's factor (eq. 11): the leading singular vectors, with unit weights.

        Parameters
        ----------
        width : int
            Factor width m.

        Returns
        -------
        View
            A view of at most `width` orthonormal columns.
        """
        spectrum = self.linear_spectrum
        weight = spectrum.axes[:width] / spectrum.energies[:width, None].sqrt()
        return self._apply_steps("subspace", [L2Normalizer(), Linear(weight)])

    def _build_subspace(self, width: int) -> View:
        """Weight the singular vectors by τ of eq. 5, with τ = ½ at a third of the width."""
        energies = self.linear_spectrum.energies[:width]
        ridge = energies[len(energies) // 3]
        weight = self.linear_spectrum.axes[:width] / (energies + ridge).sqrt()[:, None]
        return self._apply_steps("subspace", [L2Normalizer(), Linear(weight)])

    def _build_whitened(self, width: int) -> View:
        """Build a subspace view after shrinking the directions in which neighbors differ."""
        spectrum = self.get_leading_spectrum(width)
        axes, energies = spectrum.axes[:width], spectrum.energies[:width]
        coordinates = linalg.compute_inner_products(self.directions, axes)
        rows = coordinates / (energies + energies[len(energies) // 3]).sqrt()
        for max_rows in (_INITIAL_WHITENING_ROWS, _WHITENING_ROWS):
            weight = self._fit_whitening(coordinates, rows, max_rows, signed=False)
            rows = linalg.compute_inner_products(coordinates, weight)
        return View("whitened", [L2Normalizer(), Linear(weight @ axes)], rows)

    def _build_affine(self, width: int) -> View:
        """Lift the principal components to a sphere, so that angles reflect distances."""
        axes = self.centered_spectrum.axes[: max(1, width - 1)]
        coordinates = linalg.compute_inner_products(self.values - self.center, axes)
        search_rows = StereographicProjection()(coordinates / (2 * _compute_radius(coordinates)))
        weight = self._fit_whitening(coordinates, search_rows, _WHITENING_ROWS, signed=True)
        weight /= 2 * _compute_radius(linalg.compute_inner_products(coordinates, weight))
        steps = [Shift(self.center), Linear(weight @ axes), StereographicProjection()]
        if width > len(axes) + 1:
            shape, periods = (width - len(axes) - 1, len(axes) + 1), width ** (1 / len(axes))
            steps.append(FourierAugmentation(*self._draw_frequencies(shape, periods)))
        return self._apply_steps("affine", steps)

    def build_kernel_projector(self, width: int) -> View:
        """Build the paper's factor on Gaussian kernel features, for affine clusters.

        Parameters
        ----------
        width : int
            Factor width m.

        Returns
        -------
        View
            A view of at most `width` orthonormal columns.
        """
        axes = self.centered_spectrum.axes[:MAX_AXES]
        coordinates = linalg.compute_inner_products(self.values - self.center, axes)
        weight = axes / (2 * _compute_radius(coordinates))
        parameters = self._draw_frequencies((8 * width + 256, len(axes)), width ** (1 / len(axes)))
        lift = [Shift(self.center), Linear(weight), FourierFeatures(*parameters)]
        view = ViewFactory(apply_steps(lift, self.values), self.context).build_projector(width)
        return View("affine", lift + view.steps, view.rows)

    def _apply_steps(self, geometry: str, steps: list[Step]) -> View:
        return View(geometry, steps, apply_steps(steps, self.values))

    def _draw_frequencies(self, shape: tuple[int, int], periods: float) -> tuple[Tensor, Tensor]:
        """Draw frequencies and phases with about `periods` periods across data of radius ½."""
        frequencies = self.context.draw_normal("frequencies", *shape) / shape[1] ** 0.5
        return 2.5 * periods * frequencies, 100 * self.context.draw_normal("phases", shape[0])

    def _fit_whitening(
        self, coordinates: Tensor, search_rows: Tensor, max_rows: int, *, signed: bool
    ) -> Tensor:
        """Fit a map that whitens the differences between neighbors in `search_rows`."""
        stride = -(-len(search_rows) // max_rows)
        rows = linalg.normalize_rows(search_rows)
        neighbors = find_nearest_neighbors(
            rows, _WHITENING_NEIGHBORS, self.context, signed=signed, stride=stride
        )
        aligned = neighbors.signs[..., None] * coordinates[neighbors.indices]
        differences = coordinates[::stride, None] - aligned
        lengths = differences.norm(dim=2, keepdim=True)
        limit = _MAX_LENGTH_RATIO * lengths.median()
        differences *= (limit / lengths).nan_to_num(1).clamp(1e-30, 1)
        scatter, directions = torch.linalg.eigh(linalg.compute_gram(differences.flatten(0, 1)))
        scatter = scatter.clamp_min(0) / scatter.mean().clamp_min(1e-300)
        ridge = _AFFINE_RIDGE if signed else _SUBSPACE_RIDGE
        weight: Tensor = (directions / (scatter + ridge).sqrt()).T.float()
        return weight


def _compute_radius(offsets: Tensor) -> Tensor:
    lengths: Tensor = offsets.norm(dim=1)
    return lengths[lengths > 0].median() if lengths.any() else lengths.new_ones(())


def extend_affine_view(view: View, points: Tensor) -> list[Step]:
    """Return the steps of an affine view with one more axis toward each of `points` (r, d)."""
    shift, linear, projection = view.steps[:3]
    assert isinstance(linear, Linear)
    offsets = shift(points)
    axes = linalg.normalize_rows(offsets) / offsets.norm(dim=1, keepdim=True)
    return [shift, Linear(torch.cat([linear.weight, axes])), projection]
