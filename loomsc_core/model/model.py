"""The fitted model, which predicts."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.linalg import compute_squared_distances, compute_squared_norms
from loomsc_core.model.anchors import OUTLIER_THRESHOLD, Anchors, Assessment, Sketch
from loomsc_core.model.scoring import Picks, pick_labels
from loomsc_core.model.steps import Step, apply_steps, estimate_row_size
from loomsc_core.result import Prediction
from loomsc_core.samples import Array, ColumnSchema, Samples

_MAX_NAMED_WEIGHTS = 2000


@dataclass(frozen=True, slots=True)
class Model:
    """Everything that prediction needs; it holds no training rows."""

    sample_shape: tuple[int, ...]
    resolved: dict[str, Any]
    encoder: list[Step]  # Samples to features z.
    projection: list[Step]  # Features to factor rows p.
    head: Step  # Factor rows to scores.
    latent_centroids: Tensor  # ζ of eq. 32, for rows with a zero degree.
    numbering: Tensor  # The public label of each cluster index.
    # Both are None in a file of release 0.1, and the names also where the columns had none.
    feature_means: Tensor | None = None  # Of the training data, to impute missing values.
    feature_names: list[str] | None = None
    columns: tuple[ColumnSchema, ...] | None = None  # None if the training data was an array.
    allows_missing: bool = False  # False for images, and in a file of format 1.
    sketch: Sketch | None = None  # Both are None in a file of format 1.
    anchors: Anchors | None = None

    @property
    def feature_weights(self) -> Array | None:
        """The weight of each input column, from 0 to 1; None unless the input is a table."""
        return self.encoder[0].get_column_weights()

    def name_feature_weights(self) -> dict[str, float] | None:
        """Return `feature_weights` by column name or index, unless there are too many to read."""
        weights = self.feature_weights
        if weights is None or len(weights) > _MAX_NAMED_WEIGHTS:
            return None
        names = self.feature_names or map(str, range(len(weights)))
        return dict(zip(names, weights.tolist(), strict=True))

    def predict(self, samples: Samples, context: FitContext) -> Prediction:
        """Assign samples to the fitted clusters.

        Parameters
        ----------
        samples : Samples of shape (n_samples, *sample_shape)
            Result of `inputs.align_samples`.
        context : FitContext
            Device, random streams and progress reporting.

        Returns
        -------
        Prediction
            A sample's values do not depend on the other samples.
        """

        def assess_chunk(chunk: slice) -> Assessment:
            features = apply_steps(self.encoder, samples[chunk])
            rows = apply_steps(self.projection, features)
            labels, second_labels, margins = pick_labels(self.head(rows))
            has_zero_degree = compute_squared_norms(rows) <= 1e-30
            nearest = compute_squared_distances(features, self.latent_centroids).argmin(1)
            labels = torch.where(has_zero_degree, nearest, labels)
            picks = Picks(labels, second_labels, margins * ~has_zero_degree)
            if self.anchors is None or self.sketch is None:
                return Assessment(*picks, torch.full_like(margins, torch.nan), labels)
            return self.anchors.assess(self.sketch(features), picks)

        row_size = estimate_row_size(self.encoder, samples)
        return self.publish(
            Assessment(*context.map_chunks(samples.shape[0], row_size, assess_chunk))
        )

    def publish(self, assessment: Assessment) -> Prediction:
        """Translate cluster indices to public labels, on the host."""
        labels, second = self.numbering[assessment.labels], self.numbering[assessment.second_labels]
        second = second.masked_fill(second == labels, -1)
        if self.resolved.get("outliers") == "separate":
            is_outlier = assessment.outlier_scores > OUTLIER_THRESHOLD
            labels, second = (
                labels.masked_fill(is_outlier, -1),
                torch.where(is_outlier, labels, second),
            )
        tensors = (labels, assessment.confidence, second, assessment.outlier_scores)
        return Prediction(*(tensor.numpy(force=True) for tensor in tensors))
