"""The optimizer and the loop over epochs, shared by every kind of training."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor
from torch.optim.adam import adam

from loomsc_core.compute.context import FitContext
from loomsc_core.config import TrainingConfig
from loomsc_core.errors import LoomError
from loomsc_core.factorization.updates import Factors
from loomsc_core.params import Auto
from loomsc_core.report import Epoch
from loomsc_core.training.checkpoints import restore_checkpoint, serialize_checkpoint
from loomsc_core.training.history import record_epoch, record_snapshot

type Phase = Literal["pretrain", "joint"]

_MAX_CURVE_POINTS = 500  # Per phase; bounds the size of the report.
_SNAPSHOT_EPOCHS = (1, 10, 100, 500)  # The affinity changes most in the first epochs.
_ADAM_OPTIONS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0}
_ADAM_OPTIONS |= {"fused": True, "amsgrad": False, "maximize": False}


@dataclass
class Trainer:
    """The state of training, resumed from the monitor's checkpoint if there is one.

    It calls torch's functional Adam, since `torch.optim.Adam` imports `torch._dynamo`, which slows
    the first fit of a process.
    """

    parameters: list[Tensor]
    config: TrainingConfig
    n_clusters: int | Auto
    context: FitContext
    factors: Factors | None = None
    epochs: dict[str, int] = field(default_factory=lambda: {"pretrain": 0, "joint": 0})

    def __post_init__(self) -> None:
        self.learning_rate = self.config.learning_rate
        self.reset_optimizer()
        if state := self.context.monitor.load_checkpoint():
            saved, self.epochs = restore_checkpoint(state, self.context)
            for name, tensor in self._get_tensors().items():
                tensor.copy_(saved[name])
            self.factors = Factors(saved["basis"], saved["factor"]) if "basis" in saved else None

    def reset_optimizer(self) -> None:
        """Set Adam's moments and step counts to zero."""
        self._exp_avgs = [torch.zeros_like(x) for x in self.parameters]
        self._exp_avg_sqs = [torch.zeros_like(x) for x in self.parameters]
        self._steps = [x.new_zeros(()) for x in self.parameters]

    def update_parameters(self) -> None:
        """Take an Adam step (eq. 52) on the accumulated gradients, and clear them."""
        gradients = [torch.zeros_like(x) if x.grad is None else x.grad for x in self.parameters]
        state = (self.parameters, gradients, self._exp_avgs, self._exp_avg_sqs)
        adam(*state, [], self._steps, lr=self.learning_rate, **_ADAM_OPTIONS)
        for parameter in self.parameters:
            parameter.grad = None

    def run_phase(
        self, phase: Phase, run_epoch: Callable[[int], Tensor], tolerance: float = 0
    ) -> None:
        """Run the remaining epochs of a phase, within `max_seconds`.

        Parameters
        ----------
        phase : Phase
            "pretrain" or "joint".
        run_epoch : Callable[[int], Tensor]
            Runs the epoch of a given number, and returns the two terms of eq. 17.
        tolerance : float
            The phase also ends once an epoch changes the affinity by less than this.
        """
        config, context, is_pretraining = self.config, self.context, phase == "pretrain"
        n_epochs = config.pretrain_epochs if is_pretraining else config.joint_epochs
        # Pretraining leaves half of the time to joint training.
        fraction = 0.5 if is_pretraining and config.joint_epochs else 1
        timeout = fraction * (config.max_seconds or math.inf)
        for epoch in range(self.epochs[phase] + 1, n_epochs + 1):
            if context.elapsed_seconds > timeout or (is_pretraining and self.factors):
                break
            previous, losses = self.factors, run_epoch(epoch)
            self.epochs[phase] = epoch
            context.report_progress(max(epoch / n_epochs, context.elapsed_seconds / timeout))
            if self.factors and epoch in _SNAPSHOT_EPOCHS:
                record_snapshot(epoch, self.factors.factor, self.n_clusters, context)
            interval = math.ceil(n_epochs / _MAX_CURVE_POINTS)
            if tolerance or epoch in (1, n_epochs) or epoch % interval == 0:
                reconstruction_loss, factor_loss = losses.tolist()
                if not math.isfinite(reconstruction_loss + factor_loss):
                    raise make_divergence_error()
                point = Epoch(phase=phase, epoch=epoch, reconstruction_loss=reconstruction_loss)
                point.factor_loss = factor_loss if previous else None
                record_epoch(point, previous, self.factors, context)
                if point.affinity_change is not None and point.affinity_change < tolerance:
                    return
            if context.monitor.checkpoint_due():
                tensors = self._get_tensors() | (vars(self.factors) if self.factors else {})
                context.monitor.save_checkpoint(serialize_checkpoint(tensors, self.epochs, context))
        if self.epochs[phase] < n_epochs and context.elapsed_seconds > timeout:
            message = f"Training stopped at max_seconds={config.max_seconds:g}. "
            message += "The resolved parameters give the epochs that ran."
            context.warn("training_cut_short", message)

    def _get_tensors(self) -> dict[str, Tensor]:
        """Return the weights and Adam's state by checkpoint key."""
        groups = (self.parameters, self._exp_avgs, self._exp_avg_sqs, self._steps)
        prefixed = zip("wabt", groups, strict=True)
        return {f"{prefix}{i}": x for prefix, group in prefixed for i, x in enumerate(group)}


def make_divergence_error() -> LoomError:
    """Return the error for a loss or a code that is not finite."""
    message = "Training diverged; lower the learning_rate."
    return LoomError("training_diverged", message, "learning_rate")
