"""The adapter between a fit's Monitor callbacks and its attempt."""

import time

import structlog

from app.errors import OUTAGE_ERRORS, Failure
from loomsc_core.monitor import Monitor
from loomsc_core.report import Epoch, Snapshot
from worker.attempt import Attempt, Interrupted

_CHECKPOINT_FILE = "checkpoint.safetensors"
logger = structlog.get_logger(__name__)


class JobMonitor(Monitor):
    """Forwards progress and training points, raises on interruption, and stores checkpoints."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._storage = attempt.context.storage
        self._saved_at = time.monotonic()

    def progress(self, stage: str, fraction: float) -> None:
        self._attempt.raise_if_interrupted()
        self._attempt.progress.advance(stage, fraction)

    def epoch(self, epoch: Epoch) -> None:
        self._attempt.progress.add_point(epoch.phase, epoch.epoch, epoch.model_dump())

    def snapshot(self, snapshot: Snapshot) -> None:
        self._attempt.progress.add_point("snapshot", snapshot.epoch, snapshot.model_dump())

    def checkpoint_due(self) -> bool:
        attempt = self._attempt
        attempt.raise_if_interrupted()
        attempt.can_checkpoint = True
        if attempt.is_stopping:
            return not attempt.final_checkpoint_saved.is_set()
        return time.monotonic() - self._saved_at > attempt.context.settings.checkpoint_seconds

    def save_checkpoint(self, state: bytes) -> None:
        """Store `state` under this attempt's prefix, which only later attempts read."""
        attempt = self._attempt
        prefix = f"{attempt.lease.result_prefix}-checkpoint"
        try:
            with self._storage.scratch_directory() as scratch:
                (scratch / _CHECKPOINT_FILE).write_bytes(state)
                self._storage.put(prefix, [scratch / _CHECKPOINT_FILE])
            if not attempt.lease.renew(checkpoint=prefix):
                raise Interrupted
        except (OSError, *OUTAGE_ERRORS) as error:  # Training continues without the checkpoint.
            logger.warning("No checkpoint was saved: %s", Failure.from_error(error).message)
        self._saved_at = time.monotonic()
        if attempt.is_stopping:
            attempt.final_checkpoint_saved.set()

    def load_checkpoint(self) -> bytes | None:
        prefix = self._attempt.task.checkpoint
        if prefix is None:
            return None
        try:
            state = self._storage.get_file(prefix, _CHECKPOINT_FILE).read_bytes()
        except FileNotFoundError:  # The database was restored from an older backup.
            logger.warning("The checkpoint is missing, so training restarts")
            return None
        logger.info("Resuming from a checkpoint")
        return state
