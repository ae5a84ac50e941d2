"""The training of the deep preset: eq. 17 and a contrastive term, on top of a view.

Eq. 17 alone collapses the codes toward few directions. The contrastive term prevents that: a
sample's code must identify one of its neighbors among the rest of the batch.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.linalg import compute_squared_norms, normalize_rows
from loomsc_core.config import TrainingConfig
from loomsc_core.factorization.views import View
from loomsc_core.model.steps import L2Normalizer, Linear, Shift, apply_steps
from loomsc_core.spectral.neighbors import find_nearest_neighbors
from loomsc_core.training.alternation import BATCH_SIZE, Alternation
from loomsc_core.training.networks import AutoEncoder, MlpAutoEncoder
from loomsc_core.training.trainer import Trainer

_HIDDEN_SIZE, _CODE_SIZE = 256, 64  # A view is already compact, so a small network suffices.
_MAX_NEIGHBORS = 24  # Positive pairs per sample; more would cross cluster boundaries.
_RECONSTRUCTION_WEIGHT = 0.2  # Of both terms of eq. 17, per element, against the contrastive term.
_TEMPERATURE = 0.4  # High, as a batch holds many negatives from the sample's own cluster.
_DROPOUT = 0.2  # The augmentation of vectors, which cannot be warped.
_MIN_BATCHES = 16  # Per epoch, so that small datasets get enough steps.
_RATE_DECAY, _TOLERANCE = 0.93, 0.01  # The rate decays per epoch until the affinity converges.


class ContrastiveAlternation(Alternation):
    """Algorithm 1 with a contrastive term; `augmented` is the view of distorted landmarks."""

    def __init__(
        self,
        view: View,
        augmented: list[Tensor],
        width: int,
        n_clusters: int,
        config: TrainingConfig,
        context: FitContext,
    ) -> None:
        rows = normalize_rows(view.rows)
        center = rows.mean(0)
        gain = (rows.shape[1] / compute_squared_norms(rows - center).mean().clamp_min(1e-12)).sqrt()
        scaling = Linear(gain * torch.eye(len(center), device=context.device))
        self.input_steps = [L2Normalizer(), Shift(center), scaling]
        self.variants = torch.stack([apply_steps(self.input_steps, x) for x in (rows, *augmented)])
        network = MlpAutoEncoder((len(center), _HIDDEN_SIZE, max(_CODE_SIZE, width)), context)
        network.encoder.append(L2Normalizer())
        trainer = Trainer(network.parameters, config, n_clusters, context)
        super().__init__(network, self.variants[0], width, trainer)
        self.tolerance, self.generator = _TOLERANCE, torch.Generator(context.device)
        n_neighbors = min(_MAX_NEIGHBORS, max(2, len(rows) // n_clusters // 2))
        neighbors = find_nearest_neighbors(rows, n_neighbors, context, signed=view.signed)
        self.neighbors = neighbors.indices

    def iterate_batches(self, network: AutoEncoder, epoch: int) -> Iterator[slice | Tensor]:
        """Yield random samples followed by one neighbor of each."""
        is_joint = self.trainer.factors is not None
        decay = _RATE_DECAY ** (epoch * is_joint)
        self.trainer.learning_rate = self.trainer.config.learning_rate * decay
        seed = self.context.create_rng(f"noise {epoch} {is_joint}").integers(2**62)
        self.generator.manual_seed(int(seed))
        batch_size = min(BATCH_SIZE, len(self.inputs))
        for _ in range(max(_MIN_BATCHES, len(self.inputs) // batch_size)):
            self.context.report_progress()
            anchors = self._draw_integers(len(self.inputs), batch_size)
            ranks = self._draw_integers(self.neighbors.shape[1], batch_size)
            yield torch.cat([anchors, self.neighbors[anchors, ranks]])

    def compute_batch_loss(
        self, network: AutoEncoder, batch: slice | Tensor
    ) -> tuple[Tensor, Tensor]:
        inputs = self.inputs[batch]
        if len(self.variants) > 1:
            augmented = self.variants[self._draw_integers(len(self.variants), len(inputs)), batch]
        else:
            draws = torch.rand(inputs.shape, generator=self.generator, device=inputs.device)
            augmented = inputs * (draws > _DROPOUT) / (1 - _DROPOUT)
        codes = network.encode(augmented)
        anchors, positives = codes.chunk(2)
        similarity = anchors @ positives.T / _TEMPERATURE
        targets = torch.arange(len(anchors), device=codes.device)
        contrastive_loss = sum(F.cross_entropy(x, targets) for x in (similarity, similarity.T))
        error = network.compute_reconstruction_error(codes, inputs)
        factor_loss = self.compute_factor_loss(codes, batch)
        mean_error = error / inputs.numel() + factor_loss / len(inputs)
        loss = contrastive_loss + _RECONSTRUCTION_WEIGHT * mean_error
        epoch_rows = 2 * max(_MIN_BATCHES * len(anchors), len(self.inputs))
        return loss, torch.stack([error, factor_loss * len(self.inputs)]) / epoch_rows

    def _draw_integers(self, high: int, size: int) -> Tensor:
        return torch.randint(high, (size,), generator=self.generator, device=self.context.device)
