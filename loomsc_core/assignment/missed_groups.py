"""Far groups that are too rare to show among the landmarks."""

import numpy as np
import torch

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.linalg import subsample_rows
from loomsc_core.config import FitConfig
from loomsc_core.encoders.base import encode_samples
from loomsc_core.fit_result import FitResult
from loomsc_core.model.anchors import OUTLIER_THRESHOLD
from loomsc_core.samples import Array, Samples
from loomsc_core.selection.far_groups import MAX_SUSPECTS, find_far_groups, get_min_group_size
from loomsc_core.selection.search_rows import MAX_SEARCH_ROWS

_N_TYPICAL_ROWS = 1000
_ROWS_PER_GROUP, _MAX_GROUPS = 40, 15  # So that the added landmarks stay rare.


def find_missed_rows(
    samples: Samples, fit: FitResult, config: FitConfig, context: FitContext
) -> Array:
    """Return members of far groups among the worst outliers, as indices of distinct samples.

    Only a search that compares all routes keeps far groups apart, so only such a fit is checked.
    """
    scores, min_size = fit.assessment.outlier_scores, get_min_group_size(config.search)
    has_all_routes = any(x.route == "density" for x in fit.record.tried) and not config.refines
    worst = scores.topk(min(MAX_SUSPECTS, len(scores))).indices
    suspects = worst[scores[worst] > OUTLIER_THRESHOLD].sort().values.numpy(force=True)
    if not has_all_routes or len(suspects) < min_size or len(scores) <= MAX_SEARCH_ROWS:
        return suspects[:0]
    features = encode_samples(fit.model.encoder, samples[fit.row_index.distinct[suspects]], context)
    is_typical = scores[context.to_tensor(fit.landmark_indices)] <= OUTLIER_THRESHOLD
    typical = subsample_rows(fit.landmark_features[is_typical], _N_TYPICAL_ROWS)
    groups = find_far_groups(torch.cat([typical, features]), min_size, len(typical))
    n_rows = max(_ROWS_PER_GROUP, min_size)
    members = [subsample_rows(x, n_rows) for x in sorted(groups, key=len)[-_MAX_GROUPS:]]
    return np.concatenate(
        [suspects[:0], *(suspects[x.numpy(force=True) - len(typical)] for x in members)]
    )
