"""A process supervisor: restarts children that exit, and stops them all when it stops."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import structlog

_STOP_TIMEOUT_SECONDS = 8
_STABLE_UPTIME_SECONDS = 10
_MAX_BACKOFF_SECONDS = 15

logger = structlog.get_logger(__name__)


class _SupervisedProcess:
    def __init__(self, arguments: Sequence[str]) -> None:
        self._arguments = arguments
        self._backoff = 0.0
        self._restart_at: float | None = None
        self._start()

    def _start(self) -> None:
        self._started_at = time.monotonic()
        self.process = subprocess.Popen(
            [sys.executable, "-m", "app.cli", *self._arguments, "--supervised"],
            env=os.environ | {"PYTHONSAFEPATH": "1"},  # A user's app.py must not shadow `app`.
            stdin=subprocess.PIPE,  # Reaches EOF when the supervisor exits for any reason.
            start_new_session=True,  # Isolates it from Ctrl-C, and groups its descendants.
        )

    def restart_if_exited(self) -> None:
        now = time.monotonic()
        if self._restart_at is None and self.process.poll() is not None:
            self.kill()
            was_stable = now - self._started_at > _STABLE_UPTIME_SECONDS
            self._backoff = 0 if was_stable else min(2 * self._backoff + 0.5, _MAX_BACKOFF_SECONDS)
            self._restart_at = now + self._backoff
            fields = {"role": " ".join(self._arguments), "exit": self.process.returncode}
            logger.error("Restarting an exited process", **fields)
        if self._restart_at is not None and now >= self._restart_at:
            self._restart_at = None
            self._start()

    def kill(self) -> None:
        if self._restart_at is None:  # Otherwise it has exited, and its pid may be reused.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()


def supervise_processes(commands: Sequence[Sequence[str]]) -> None:
    """Run `loomsc COMMAND` for each of `commands`, until SIGINT, SIGTERM or SIGHUP."""
    received: list[int] = []
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signum != signal.SIGHUP or signal.getsignal(signum) != signal.SIG_IGN:  # nohup
            signal.signal(signum, lambda signum, _: received.append(signum))
    children = [_SupervisedProcess(arguments) for arguments in commands]
    try:
        while not received:
            for child in children:
                child.restart_if_exited()
            time.sleep(0.2)
    finally:
        logger.info("Stopping")
        for child in children:
            child.process.terminate()
        deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
        while time.monotonic() < deadline and len(received) < 2:  # A second Ctrl-C ends the wait.
            if all(child.process.poll() is not None for child in children):
                break
            time.sleep(0.05)
        for child in children:
            child.kill()


def stop_with_supervisor() -> None:
    """Send SIGTERM to this process when its supervisor exits, and SIGKILL after a timeout."""

    def watch_stdin() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_STOP_TIMEOUT_SECONDS)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch_stdin, daemon=True).start()
