"""Scores against true classes. Rows of class -1 are noise, and are not scored."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from loomsc_core.samples import Array


def compute_ari(classes: Array, labels: Array) -> float:
    """Return the adjusted Rand index in percent."""
    return 100 * float(adjusted_rand_score(classes[classes >= 0], labels[classes >= 0]))


def match_clusters(classes: Array, labels: Array) -> Array:
    """Return each cluster's class in the best one-to-one matching, or -1 if it has none."""
    counts = np.zeros((labels.max() + 1, classes.max() + 1))
    np.add.at(counts, (labels[classes >= 0], classes[classes >= 0]), 1)
    clusters, matched_classes = linear_sum_assignment(counts, maximize=True)
    cluster_classes = np.full(len(counts), -1)
    cluster_classes[clusters] = matched_classes
    return cluster_classes


def mark_correct_labels(classes: Array, labels: Array) -> Array:
    return np.asarray(match_clusters(classes, labels)[labels] == classes)


def compute_confidence_auroc(classes: Array, labels: Array, confidence: Array) -> float:
    """Return the AUROC of low confidence as a detector of wrong labels; NaN if none is wrong."""
    is_correct = mark_correct_labels(classes, labels)[classes >= 0]
    return (
        np.nan if is_correct.all() else float(roc_auc_score(is_correct, confidence[classes >= 0]))
    )
