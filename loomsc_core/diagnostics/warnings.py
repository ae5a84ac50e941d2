"""Warnings derived from the diagnostics, each with a suggested action."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from loomsc_core.diagnostics.affinities import ClusterSpectrum
from loomsc_core.fit_result import FitResult
from loomsc_core.report import Cluster, Diagnostics, Notice

_MAX_LISTED = 5  # Clusters named in one message.
_CLOSE_SCORE = 0.85  # Another k with this relative score is reported as an alternative.
_MIN_STABILITY, _MAX_SELF_SHARE = 0.5, 0.5
_MIN_GAP_RATIO, _SUGGESTED_GAP_RATIO = 1.15, 1.3  # Of consecutive Laplacian eigenvalues.
_DISCONNECTED_RATIO = 12  # On a connected curve, the next eigenvalue is 4 times the connectivity.
_MIN_LINK, _MIN_RELATIVE_LINK = 0.04, 0.6  # Between two clusters; relative to their connectivity.


def collect_warnings(
    fit: FitResult,
    diagnostics: Diagnostics,
    clusters: list[Cluster],
    spectra: list[ClusterSpectrum],
) -> list[Notice]:
    """Run the checks of a result.

    At most one warning concerns the number of clusters, so that no two contradict each other.

    Parameters
    ----------
    fit : FitResult
        The completed fit.
    diagnostics : Diagnostics
        Its measurements.
    clusters, spectra : list
        The report and the spectrum of each cluster.

    Returns
    -------
    list[Notice]
        Warnings, each with a suggested action.
    """
    labels = [cluster.label for cluster in clusters]
    if not fit.record.has_structure:
        message = "The samples look like one cloud, so any split of them is largely arbitrary. "
        warnings = [("no_structure", f"{message}Check that the right columns were read.")]
    elif diagnostics.candidates:
        warnings = [*_check_close_choice(diagnostics), *_check_stability(clusters)]
    else:
        checks = (
            _check_connectivity(spectra, labels),
            _check_merge_candidates(diagnostics, labels),
        )
        warnings = [
            *islice(chain(*checks, _check_eigengap(diagnostics)), 1),
            *_check_stability(clusters),
        ]
    warnings += _check_self_affinity(diagnostics)
    return [Notice(code=code, message=message) for code, message in warnings]


def _check_close_choice(diagnostics: Diagnostics) -> Iterator[tuple[str, str]]:
    chosen, *others = diagnostics.candidates
    if counts := " or ".join(str(x.n_clusters) for x in others if x.score > _CLOSE_SCORE):
        yield (
            "close_choice",
            f"n_clusters={chosen.n_clusters} was a close choice; {counts} would fit about as well. "
            "Recut to compare them, or give n_clusters if you know it.",
        )


def _check_stability(clusters: list[Cluster]) -> Iterator[tuple[str, str]]:
    if labels := [str(x.label) for x in clusters if (x.stability or 0) < _MIN_STABILITY]:
        yield (
            "unstable_clusters",
            f"Other methods group these clusters' members differently: {_format_list(labels)}. "
            "Rely on their most confident members only.",
        )


def _check_self_affinity(diagnostics: Diagnostics) -> Iterator[tuple[str, str]]:
    if (share := diagnostics.self_affinity_share or 0) > _MAX_SELF_SHARE:
        yield (
            "self_affinity",
            f"{share:.0%} of the affinity joins samples to themselves, so its spectrum says little "
            "about clusters. Use a smaller width, or affinity=sharpened.",
        )


def _check_eigengap(diagnostics: Diagnostics) -> Iterator[tuple[str, str]]:
    k = len(diagnostics.connectivity)
    laplacian = 1 - np.array(diagnostics.eigenvalues)
    # Among eigenvalues far below the k-th, a wide ratio means little.
    laplacian += 0.1 * laplacian[: k + 1][-1] + 1e-5
    ratios = laplacian[1:] / laplacian[:-1]
    if 1 < k <= len(ratios) and ratios[k - 1] < _MIN_GAP_RATIO:
        widest = 2 + int(np.diff(laplacian)[1:].argmax())
        is_clear = widest != k and ratios[widest - 1] > _SUGGESTED_GAP_RATIO
        hint = f"n_clusters={widest}, where the gap is widest, or " if is_clear else ""
        yield (
            "no_eigengap",
            f"The spectrum has no gap at {k} clusters, so a nearby number fits about as well. "
            f"If you are unsure of the number, try {hint}n_clusters=auto.",
        )


def _check_connectivity(
    spectra: list[ClusterSpectrum], numbers: list[int]
) -> Iterator[tuple[str, str]]:
    labels = [
        str(label)
        for label, spectrum in zip(numbers, spectra, strict=True)
        if spectrum.connectivity < max(1e-5, spectrum.next_eigenvalue / _DISCONNECTED_RATIO)
        and spectrum.n_separable >= max(4, 0.1 * spectrum.n_measured)
    ]
    if labels:
        yield (
            "cluster_in_pieces",
            f"These clusters consist of nearly disconnected parts: {_format_list(labels)}. "
            f"Try n_clusters={len(spectra) + len(labels)}.",
        )


def _check_merge_candidates(
    diagnostics: Diagnostics, labels: list[int]
) -> Iterator[tuple[str, str]]:
    blocks, connectivity = np.array(diagnostics.block_affinity), np.array(diagnostics.connectivity)
    volumes = np.maximum(blocks.sum(1), 1e-300)
    links = np.triu(blocks / volumes + blocks / volumes[:, None], 1)
    relative_limits = _MIN_RELATIVE_LINK * np.maximum.outer(connectivity, connectivity)
    is_linked = links > np.maximum(_MIN_LINK, relative_limits)
    pairs = sorted(np.argwhere(is_linked).tolist(), key=lambda pair: -links[*pair])
    if names := [f"{labels[first]} and {labels[second]}" for first, second in pairs]:
        yield (
            "clusters_belong_together",
            "These clusters are connected to each other about as strongly as internally: "
            f"{_format_list(names)}. Try fewer clusters.",
        )


def _format_list(items: list[str]) -> str:
    suffix = f" and {len(items) - _MAX_LISTED} more" if len(items) > _MAX_LISTED else ""
    return ", ".join(items[:_MAX_LISTED]) + suffix
