"""Agreement between a clustering and true classes."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from loomsc_core.report import Scores


def accuracy(truth: ArrayLike, labels: ArrayLike) -> float:
    """Compute clustering accuracy (ACC) under the best matching of clusters to classes.

    Parameters
    ----------
    truth : ArrayLike of shape (n_samples,)
        True classes.
    labels : ArrayLike of shape (n_samples,)
        Cluster index of each row.

    Returns
    -------
    float
        Fraction of samples in their class's cluster.
    """
    contingency = contingency_matrix(truth, labels, sparse=True)
    # A cluster is matched to one of its k largest classes, however many classes there are.
    n_clusters, columns = contingency.shape[1], contingency.tocsc()
    spans = map(slice, columns.indptr[:-1], columns.indptr[1:])
    top_classes = [columns.indices[x][np.argsort(columns.data[x])[-n_clusters:]] for x in spans]
    matches = contingency[np.unique(np.concatenate(top_classes))].toarray()
    return float(matches[linear_sum_assignment(matches, maximize=True)].sum() / contingency.sum())


def scores(truth: ArrayLike, labels: ArrayLike) -> Scores:
    """Compute ACC, NMI and ARI.

    Parameters
    ----------
    truth : ArrayLike of shape (n_samples,)
        True classes.
    labels : ArrayLike of shape (n_samples,)
        Cluster index of each row.

    Returns
    -------
    Scores
        The three scores, as fractions.
    """
    return Scores(
        acc=accuracy(truth, labels),
        nmi=normalized_mutual_info_score(truth, labels),
        ari=adjusted_rand_score(truth, labels),
    )
