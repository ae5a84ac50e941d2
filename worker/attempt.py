"""One attempt at a task: lease renewal, timeouts, interruption and recording the result."""

import contextvars
import faulthandler
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import structlog
from structlog.contextvars import bound_contextvars

from app.errors import OUTAGE_ERRORS, Failure, ServiceError
from app.jobs import admission
from app.tasks.leases import Lease
from app.tasks.lifecycle import delete_task_files
from loomsc_core.errors import LoomError
from worker.progress import Progress

_RENEW_INTERVAL_SECONDS = 0.4
_CHECKPOINT_GRACE_SECONDS = 1.5
_STOP_GRACE_SECONDS = 1.0

logger = structlog.get_logger(__name__)


class Interrupted(BaseException):
    """Unwinds a handler that lost its lease. `except Exception` must not catch it."""


@dataclass
class TaskOutput:
    """A handler's result: files to store, column values and seconds per stage."""

    files: list[Path]
    values: dict[str, Any]
    timings: Mapping[str, float] = field(default_factory=dict)


def _is_device_usable(device: str) -> bool:
    from loomsc_core.compute.devices import is_device_usable

    return is_device_usable(device)


class Attempt:
    """Runs a handler in the calling thread while a second thread renews the lease.

    Parameters
    ----------
    lease : Lease
        The lease on the claimed task.
    device : str
        The device to compute on.
    running_marker : Path
        A file whose deletion signals the worker's shutdown.
    """

    def __init__(self, lease: Lease, device: str, running_marker: Path) -> None:
        self.lease, self.device = lease, device
        self.context, self.task = lease.context, lease.task
        self.progress = Progress(self.task.progress)
        self.is_stopping = False  # The worker is shutting down.
        self.can_checkpoint = False
        self.final_checkpoint_saved = threading.Event()
        self._running_marker = running_marker
        self._started_at = self._renewed_at = time.monotonic()
        self._is_interrupted = False
        self._done_event = threading.Event()

    def raise_if_interrupted(self) -> None:
        """Raise Interrupted if the lease is lost or released."""
        if self._is_interrupted:
            raise Interrupted

    def run(self, handler: Callable[["Attempt", Path], TaskOutput]) -> None:
        """Run a handler, store its output, and record success or failure.

        Parameters
        ----------
        handler : Callable[['Attempt', Path], TaskOutput]
            Called with this attempt and a scratch directory.
        """
        task = self.task
        with bound_contextvars(**{f"{task.kind}_id": task.id, "request_id": task.request_id}):
            logger.info("Started", attempt=task.attempts, device=self.device)
            run_in_context = contextvars.copy_context().run
            lease_thread = threading.Thread(target=run_in_context, args=[self._maintain_lease])
            self._start_watchdog()
            lease_thread.start()
            try:
                self._run_handler(handler)
            finally:
                self._done_event.set()
                lease_thread.join()
                faulthandler.cancel_dump_traceback_later()
            if task.kind == "dataset":
                admission.admit_pending_jobs(self.context)
            delete_task_files(self.context, task.id)

    def _run_handler(self, handler: Callable[["Attempt", Path], TaskOutput]) -> None:
        storage = self.context.storage
        try:
            with storage.scratch_directory() as scratch:
                output = handler(self, scratch)
                self.raise_if_interrupted()
                self.progress.advance("storing")
                n_bytes = sum(path.stat().st_size for path in output.files)
                storage.put(self.lease.result_prefix, output.files)
            values = output.values | {"n_bytes": n_bytes}
            self._retry_until_lease_expires(
                lambda: self.lease.succeed(timings=output.timings, **values)
            )
        except Interrupted:
            logger.info("Stopped")
        except SystemExit:  # SIGTERM, which systemd sends to every process of a service.
            with suppress(*OUTAGE_ERRORS):
                self.lease.release()
            raise
        except Exception as error:
            if not _is_device_usable(self.device):
                # The lease then expires, so the task is retried, and the attempt counts.
                logger.exception("Exiting after a fatal CUDA error; a new process takes over")
                os._exit(1)
            failure = Failure.from_error(error)
            # A deleted task's files can disappear during the attempt, which is no error.
            if not isinstance(error, LoomError) and not self._is_interrupted:
                logger.exception("Attempt failed")
            # Otherwise the lease expires and the task is retried.
            if failure.code != "unavailable":
                self._retry_until_lease_expires(lambda: self.lease.fail(failure))

    def _retry_until_lease_expires(self, write: Callable[[], None]) -> None:
        """Retry `write` during a database outage, so that a finished result is not discarded."""
        while not self._is_interrupted:
            with suppress(*OUTAGE_ERRORS):
                return write()
            time.sleep(_RENEW_INTERVAL_SECONDS)
        return None

    def _maintain_lease(self) -> None:
        while not self._done_event.wait(_RENEW_INTERVAL_SECONDS):
            with suppress(*OUTAGE_ERRORS):
                if not self._renew_lease():
                    break
            if time.monotonic() - self._renewed_at > self.context.settings.lease_seconds:
                break
        self._is_interrupted = True
        if not self._done_event.wait(_STOP_GRACE_SECONDS):
            logger.warning("Exiting because the handler did not stop; a new process takes over")
            os._exit(1)

    def _renew_lease(self) -> bool:
        if not self._running_marker.exists():
            self.is_stopping = True
            if self.can_checkpoint:
                self.final_checkpoint_saved.wait(_CHECKPOINT_GRACE_SECONDS)
            self.lease.release()
            return False
        if timeout_error := self._check_timeouts():
            self.lease.fail(Failure.from_error(timeout_error))
            return False
        requested_at = time.monotonic()
        if not self.lease.renew(**self.progress.drain_updates()):
            return False
        self._renewed_at = requested_at
        self._start_watchdog()
        return True

    def _check_timeouts(self) -> ServiceError | None:
        settings, now = self.context.settings, time.monotonic()
        if now - self._started_at > settings.max_job_seconds:
            limit = f"{settings.max_job_seconds:g} s (LOOMSC_MAX_JOB_SECONDS)"
            return ServiceError("timed_out", f"Stopped after {limit}. Set max_seconds below that.")
        if now - self.progress.updated_at > settings.stall_seconds:
            limit = f"{settings.stall_seconds:g} s (LOOMSC_STALL_SECONDS)"
            return ServiceError("stalled", f"Stopped after no progress for {limit}.")
        return None

    def _start_watchdog(self) -> None:
        """Exit after the lease expires, even if the lease thread hangs or cannot get the GIL."""
        seconds = (
            self.context.settings.lease_seconds + _RENEW_INTERVAL_SECONDS + 2 * _STOP_GRACE_SECONDS
        )
        faulthandler.dump_traceback_later(seconds, exit=True)
