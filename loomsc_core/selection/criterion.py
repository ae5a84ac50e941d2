"""The criterion that compares partitions, across routes and across values of k.

score = agreement + separation + compression

Agreement is the mean adjusted Rand index with the other partitions into k clusters, so a split that
only one method finds needs other evidence. `separation.py` and `compression.py` define the others.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from loomsc_core.candidates.base import Proposal
from loomsc_core.candidates.space import SearchSpace
from loomsc_core.samples import Array
from loomsc_core.selection.compression import score_compression
from loomsc_core.selection.separation import score_separation

_AGREEMENT_ROWS = 2000  # Enough for the adjusted Rand index to within about 0.01.
_VOTE_TEMPERATURE = 0.25  # A proposal that scores this much lower has 1/e of the vote.


@dataclass(frozen=True, slots=True)
class ScoredProposal:
    """A proposal, and the terms of its score."""

    proposal: Proposal
    agreement: float
    evidence: float  # The other two terms.

    @property
    def score(self) -> float:
        return self.agreement + self.evidence


def score_proposals(space: SearchSpace, proposals: list[Proposal], k: int) -> list[ScoredProposal]:
    """Score partitions of the search rows into k clusters.

    Parameters
    ----------
    space : SearchSpace
        The search rows and their neighbors.
    proposals : list of Proposal
        Each with k non-empty clusters.
    k : int
        Number of clusters.

    Returns
    -------
    list of ScoredProposal
        In the same order.
    """
    if space.is_graph_only:  # Euclidean neighbors mislead here, so the route's cut score decides.
        scores = [x.cut.score if x.cut else 0 for x in proposals]
        return [
            ScoredProposal(x, 0, float(np.log(s + 1e-9)))
            for x, s in zip(proposals, scores, strict=True)
        ]
    partitions = torch.stack([x.labels for x in proposals]).numpy(force=True)
    sample = partitions[:, :: -(-space.n_rows // max(_AGREEMENT_ROWS, 10 * k))]
    agreements = np.zeros(len(proposals))
    for first, second in combinations(range(len(proposals)), 2):
        agreements[[first, second]] += _compute_rand_index(sample[first], sample[second], k)
    agreements /= max(1, len(proposals) - 1)
    return [
        ScoredProposal(
            proposal,
            float(agreement),
            score_separation(space, labels, k) + score_compression(space, proposal.labels, k),
        )
        for proposal, agreement, labels in zip(proposals, agreements, partitions, strict=True)
    ]


def compute_support(selected: ScoredProposal, scored: list[ScoredProposal], k: int) -> Tensor:
    """Return, per search row, the share of its fellow members under the other proposals that
    `selected` also puts in its cluster. Better proposals have more weight."""
    labels = selected.proposal.labels.numpy(force=True)
    votes, total = np.zeros(len(labels)), 0.0
    for other in [x for x in scored if x is not selected] or scored:
        other_labels = other.proposal.labels.numpy(force=True)
        table = np.bincount(other_labels * k + labels, minlength=k * k).reshape(k, k)
        overlaps = table / np.sqrt(table.sum(1, keepdims=True) * table.sum(0)).clip(1)
        weight = np.exp(max(-20, min(0, other.score - selected.score) / _VOTE_TEMPERATURE))
        votes, total = votes + weight * overlaps[other_labels, labels], total + weight
    return torch.as_tensor(
        votes / total, dtype=torch.float32, device=selected.proposal.labels.device
    )


def _compute_rand_index(first: Array, second: Array, k: int) -> float:
    """Return the adjusted Rand index. scikit-learn's takes 20 times as long on such inputs."""
    both, left, right = (
        float(counts @ (counts - 1))
        for counts in map(np.bincount, (first * k + second, first, second))
    )
    expected = left * right / (len(first) * (len(first) - 1))
    return (both - expected) / max((left + right) / 2 - expected, 1e-9)
