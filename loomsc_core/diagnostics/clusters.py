"""The report of each cluster."""

import numpy as np
from torch import Tensor

from loomsc_core.compute import linalg
from loomsc_core.diagnostics.affinities import ClusterSpectrum
from loomsc_core.fit_result import FitResult
from loomsc_core.report import Cluster
from loomsc_core.samples import Array

_N_LISTED_MEMBERS = 8  # Keeps the report small at any k.
_EXEMPLAR_POOL_SIZE = 300  # Centrality is quadratic in the pool.


def describe_clusters(
    fit: FitResult, labels: Array, spectra: list[ClusterSpectrum], conductances: list[float]
) -> list[Cluster]:
    """Describe each cluster.

    Parameters
    ----------
    fit : FitResult
        The completed fit.
    labels : Array of shape (n_samples,)
        Public labels.
    spectra : list[ClusterSpectrum]
        Internal measurements of each cluster.
    conductances : list[float]
        Conductance of each cluster.

    Returns
    -------
    list[Cluster]
        One entry per label.
    """
    confidence, numbers = fit.assessment.confidence, fit.model.numbering.sort().values.tolist()
    sizes = np.bincount(labels[labels >= 0], minlength=numbers[-1] + 1)
    support = fit.anchors.support[fit.assessment.leaves, None]
    stabilities = linalg.average_by_group(support, fit.labels, fit.n_clusters)[:, 0].tolist()
    return [
        Cluster(
            label=numbers[index],
            size=sizes[numbers[index]],
            exemplars=_find_exemplars(fit, members),
            least_sure=_find_top_rows(fit, members, -confidence[members]),
            subspace_dimension=spectra[index].dimension,
            connectivity=spectra[index].connectivity,
            conductance=conductances[index],
            stability=stabilities[index],
        )
        for index, members in enumerate(linalg.split_by_group(fit.labels, len(spectra)))
    ]


def _find_exemplars(fit: FitResult, members: Tensor) -> list[int]:
    """Return confident, central members; the most confident alone are often extreme."""
    pool = linalg.subsample_rows(members, _EXEMPLAR_POOL_SIZE)
    rows = linalg.normalize_rows(fit.factor[pool] * fit.singular_values)
    centrality = linalg.compute_inner_products(rows, rows).square().mean(1)
    return _find_top_rows(fit, pool, centrality * fit.assessment.confidence[pool])


def _find_top_rows(fit: FitResult, members: Tensor, scores: Tensor) -> list[int]:
    best = members[scores.topk(min(_N_LISTED_MEMBERS, len(members))).indices]
    rows: list[int] = fit.row_index.distinct[best.numpy(force=True)].tolist()
    return rows
