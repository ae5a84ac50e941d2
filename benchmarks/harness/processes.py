"""Starting external programs, waiting for them, and terminating them reliably."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from typing import Self

import psutil

_FIRST_PORT = 10_000 + os.getpid() % 110 * 200  # Parallel tests draw from different blocks.
_PORTS = cycle(range(_FIRST_PORT, _FIRST_PORT + 200))


class MissingProgram(Exception):
    """A required executable is not installed. Under pytest, this skips the test."""


def require_program(program: str) -> str:
    """Return the path of `program`, or raise MissingProgram."""
    if (path := shutil.which(program)) is None:
        raise MissingProgram(f"{program} is not installed")
    return path


def find_free_port() -> int:
    """Return an unused port below the ephemeral range, where no client socket can take it."""
    for port in islice(_PORTS, 200):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("No port is free")


def is_listening(port: int) -> bool:
    """Return whether a loopback `port` accepts connections."""
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


def has_exited(process: psutil.Process) -> bool:
    """Return whether `process` has exited, counting a zombie as exited."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until[T](condition: Callable[[], T], timeout: float = 60) -> T:
    """Poll `condition` and return its first true value, or raise TimeoutError after `timeout`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still false after {timeout} s: {condition}")
        time.sleep(0.05)
    return value


def _kill_processes(processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Program:
    """A process that logs to a file. `start` may be called again after `kill` or `stop`."""

    stop_signal = signal.SIGTERM

    def __init__(
        self, command: Sequence[object], *, directory: Path, env: Mapping[str, str] | None = None
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.command, self.directory, self.env = [str(part) for part in command], directory, env
        self.log_file = directory / "output.log"

    def start(self) -> Self:
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.directory,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        return self

    def is_ready(self) -> bool:
        return True

    def wait_until_ready(self, timeout: float = 180) -> Self:
        try:
            wait_until(lambda: self.process.poll() is not None or self.is_ready(), timeout)
            if self.process.poll() is not None:
                raise RuntimeError(f"{self.command[0]} exited")
        except BaseException as error:
            self.stop()
            error.add_note(self.read_log()[-5000:])
            raise
        return self

    def read_log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def list_descendants(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def kill(self) -> None:
        """Send SIGKILL to this process only."""
        self.process.kill()
        self.process.wait()

    def kill_all(self) -> None:
        """Send SIGKILL to this process and its descendants, simulating a power failure."""
        self.process.send_signal(signal.SIGSTOP)  # Prevents it from starting more children.
        descendants = self.list_descendants()
        self.kill()
        _kill_processes(descendants)
        wait_until(lambda: all(map(has_exited, descendants)))

    def stop(self) -> None:
        """Send `stop_signal`, and SIGKILL to whatever is still running after a timeout."""
        if self.process.poll() is not None:
            return
        descendants = self.list_descendants()
        self.process.send_signal(self.stop_signal)
        self.process.send_signal(signal.SIGCONT)  # A test may have suspended it.
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(15)
        self.kill()
        _kill_processes(descendants)

    def __enter__(self) -> Self:
        return self.start().wait_until_ready()

    def __exit__(self, *_: object) -> None:
        self.stop()
