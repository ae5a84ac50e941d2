"""Extension of the selected view from the landmarks to all samples."""

import numpy as np
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.model.anchors import Sketch
from loomsc_core.model.steps import apply_steps, estimate_row_size
from loomsc_core.samples import Samples
from loomsc_core.sampling.deduplication import RowIndex
from loomsc_core.sampling.landmarks import Landmarks
from loomsc_core.selection.clustering import Clustering

_FULL_SCAN_FRACTION = 0.9  # Above this fraction of the rows, slices are faster than gathering.


def project_samples(
    samples: Samples,
    row_index: RowIndex,
    landmarks: Landmarks,
    clustering: Clustering,
    sketch: Sketch,
    context: FitContext,
) -> tuple[Tensor, Tensor]:
    """Apply the encoder, the view and the sketch to every distinct sample, in chunks.

    Parameters
    ----------
    samples : Samples of shape (n_samples, ...)
        Input samples, one per row.
    row_index : RowIndex
        Mapping between input rows and distinct samples.
    landmarks : Landmarks
        Samples on which the model is fitted.
    clustering : Clustering
        Selected clustering of the landmarks.
    sketch : Sketch
        Reduces features for the outlier scores.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    rows : Tensor of shape (n_distinct, width)
        Factor rows in the canonical order, not yet orthonormalized.
    coordinates : Tensor of shape (n_distinct, m)
        Their sketches.
    """
    view, features = clustering.view, clustering.features
    with context.enter_stage("factorizing", 0.3):
        rows = view.rows.new_empty((len(row_index.distinct), view.width))
        known_coordinates = sketch(features.values)
        coordinates = rows.new_empty((len(rows), known_coordinates.shape[1]))
        # Sorted, so that a memory-mapped file is read sequentially.
        pending = np.sort(np.delete(row_index.distinct, landmarks.indices))
        is_full_scan = len(pending) > _FULL_SCAN_FRACTION * samples.shape[0]
        n_rows = samples.shape[0] if is_full_scan else len(pending)
        row_size = estimate_row_size(features.steps, samples)
        for chunk in context.iterate_chunks(n_rows, row_size, tracks_progress=True):
            batch = chunk if is_full_scan else pending[chunk]
            positions = context.to_tensor(row_index.position[batch])
            values = apply_steps(features.steps, samples[batch])
            rows[positions], coordinates[positions] = (
                apply_steps(view.steps, values),
                sketch(values),
            )
        positions = context.to_tensor(landmarks.indices)
        rows[positions], coordinates[positions] = view.rows, known_coordinates
    return rows, coordinates
