"""How much a partition shortens the description of a categorical table.

A split by one column tells as much about that column as the label costs to store, so it gains
nothing. Only clusters that predict several columns at once do.
"""

import math

import torch
from torch import Tensor

from loomsc_core.candidates.mixture import extract_indicators
from loomsc_core.candidates.space import SearchSpace
from loomsc_core.compute.linalg import count_by_group, sum_by_group

_N_BINS = 6  # Quantile bins of a numeric column.
_LABEL_COST = 1.3  # Times its entropy; above 1, so that a split without gain loses.
_WEIGHT, _MIN_GAIN = 2, 0.11  # The score is relative, since gains grow with the number of columns.


def score_compression(space: SearchSpace, labels: Tensor, k: int) -> float:
    """Return the weighted logarithm of the nats saved per row; 0 for data without categories."""
    if not space.is_categorical:
        return 0
    indicators, n_parameters = space.memoize("bins", lambda: _bin_columns(space))
    joint, shares = (
        sum_by_group(indicators, labels, k) / len(labels),
        count_by_group(labels, k) / len(labels),
    )
    entropies = (torch.special.entr(x).sum() for x in (joint, joint.sum(0), shares))
    joint_entropy, column_entropy, label_entropy = entropies
    information = column_entropy - joint_entropy - (joint.sum(1) * shares.log()).sum()
    gain = float(information - _LABEL_COST * label_entropy) - (k - 1) * n_parameters / len(labels)
    return _WEIGHT * math.log(max(gain + 0.1, _MIN_GAIN))


def _bin_columns(space: SearchSpace) -> tuple[Tensor, int]:
    """Return indicators (n, b) of every category and bin, and the free parameters of a cluster."""
    features = space.features
    assert features.is_one_hot is not None and features.source_columns is not None
    numbers = features.values[:, ~features.is_one_hot].T.contiguous()
    limits = numbers.sort().values[
        :, [len(features.values) * i // _N_BINS for i in range(1, _N_BINS)]
    ]
    bins = torch.searchsorted(limits.contiguous(), numbers).T[:, :, None] == torch.arange(
        _N_BINS, device=limits.device
    )
    indicators = torch.cat(
        [extract_indicators(features.values, features.is_one_hot), bins.flatten(1).float()], 1
    )
    indicators = indicators[:, indicators.any(0)]
    return indicators, indicators.shape[1] - len(features.source_columns.unique())
