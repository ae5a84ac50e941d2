"""Callbacks that follow, stop and resume a fit."""

from loomsc_core.report import Epoch, Snapshot


class Monitor:
    """Override what you need. An exception from any method ends the fit and reaches its caller."""

    def progress(self, stage: str, fraction: float) -> None:
        """Called between chunks of work, so keep it cheap. `fraction` only rises."""

    def epoch(self, epoch: Epoch) -> None:
        """A point of the training curves. A fit reports at most about a thousand."""

    def snapshot(self, snapshot: Snapshot) -> None:
        """A heat map of the affinity, at a few epochs of joint training."""

    def checkpoint_due(self) -> bool:
        """Asked after each epoch. On True, `save_checkpoint` is called."""
        return False

    def save_checkpoint(self, state: bytes) -> None:
        """Keep the training state (safetensors) for `load_checkpoint`."""

    def load_checkpoint(self) -> bytes | None:
        """The last state that a fit of the same data and parameters saved, to resume from."""
        return None
