"""The views on which sharpened affinities are built."""

from loomsc_core.compute.linalg import subsample_rows
from loomsc_core.config import SearchConfig
from loomsc_core.encoders.base import Features
from loomsc_core.factorization.views import MAX_AXES, View, ViewFactory
from loomsc_core.preprocessing.images import has_smooth_rows

_MIN_WHITENED_RANK = 8  # With fewer directions, angles separate clusters poorly.
_MIN_AFFINE_AXES = 10  # The noise threshold underestimates the signal of narrow tables.
# Wide data is nearly noiseless if all but this fraction of its energy lies in a few directions.
_MIN_NOISELESS_COLUMNS, _NOISELESS_RANK, _NOISELESS_ENERGY = 24, 20, 1e-3
SUBSPACE_ADVANTAGE = 2  # Such data differs in its weakest directions, which other views ignore.
_MIN_SIGNAL_COLUMNS, _SIGNAL_ROWS = 16 * 16, 200  # A small image; rows inspected for smoothness.


def list_views(features: Features, views: ViewFactory, search: SearchConfig, k: int) -> list[View]:
    """List the affine and whitened views to try.

    Image features lie near subspaces. A table forms clouds, or subspaces if its rank suffices.

    Parameters
    ----------
    features : Features
        Features Z of the search rows.
    views : ViewFactory
        Builds the views.
    search : SearchConfig
        The user's `geometry` and `width`.
    k : int
        Number of clusters, which bounds the width from below.

    Returns
    -------
    list of View
        Empty only for `geometry=subspace`.
    """
    is_auto, selected = search.geometry == "auto", []
    user_width = 0 if search.width == "auto" else search.width
    width = user_width or max(k, min(MAX_AXES, len(views.values) // 2))
    min_rank = max(_MIN_WHITENED_RANK, k, user_width)
    has_rank = is_auto and views.get_leading_spectrum(width).rank >= min_rank
    if search.geometry == "affine" or (is_auto and not (features.is_spatial and has_rank)):
        spectrum = views.centered_spectrum
        n_axes = max(spectrum.estimate_signal_rank(), _MIN_AFFINE_AXES)
        n_axes = min(n_axes, spectrum.rank, MAX_AXES)
        selected.append(views.get_view("affine", user_width or max(n_axes, k) + 1))
    if search.geometry == "whitened" or has_rank:
        selected.append(views.get_view("whitened", width))
    return selected


def list_subspace_views(views: ViewFactory, search: SearchConfig, k: int) -> list[View]:
    """List the unwhitened subspace views, at 3 to 12 dimensions per cluster, narrowest first."""
    widths = [x * k for x in (3, 6, 9, 12)] if search.width == "auto" else [search.width]
    widths = sorted({min(width, views.linear_spectrum.rank) for width in widths})
    return [views.get_view("subspace", width) for width in widths]


def is_nearly_noiseless(features: Features, views: ViewFactory) -> bool:
    """Return whether wide, unscaled data lies in a few directions, as point trajectories do."""
    is_raw = features.variant.encoder == "none" and features.variant.scaling == "none"
    if not is_raw or min(views.values.shape) < _MIN_NOISELESS_COLUMNS:
        return False
    energies = views.linear_spectrum.energies
    tail = energies[min(_NOISELESS_RANK, 2 * views.values.shape[1] // 3) :]
    return len(energies) > 2 and bool(tail.sum() < _NOISELESS_ENERGY * energies[1:].sum())


def is_raw_signal(features: Features) -> bool:
    """Return whether the rows are flattened images or long sampled signals, without encoding."""
    if features.variant.encoder != "none" or features.values.shape[1] < _MIN_SIGNAL_COLUMNS:
        return False
    return has_smooth_rows(subsample_rows(features.values, _SIGNAL_ROWS).numpy(force=True))


def uses_subspace_view(
    features: Features, views: ViewFactory, search: SearchConfig, k: int
) -> bool:
    """Return whether the unwhitened subspace view is cut."""
    if search.geometry != "auto":
        return search.geometry == "subspace"
    return is_nearly_noiseless(features, views) and views.linear_spectrum.rank >= k
