"""From cluster scores to labels."""

from typing import NamedTuple

import torch
from torch import Tensor


class Picks(NamedTuple):
    """Per sample: the two best cluster indices, and the margin between them, from 0 to 1."""

    labels: Tensor
    second_labels: Tensor
    margins: Tensor


def pick_labels(scores: Tensor) -> Picks:
    """Pick the two clusters with the highest `scores` (n, n_clusters); the only one twice."""
    best, labels = scores.max(1)
    runner_up, second_labels = scores.scatter(1, labels[:, None], -torch.inf).max(1)
    return Picks(labels, second_labels, (best - runner_up).clamp(0, 1))
