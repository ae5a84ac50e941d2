"""The implementations of `loomsc serve`, `loomsc api` and `loomsc worker`."""

import os
import shlex
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, NoReturn, get_args

import httpx
from alembic.util import CommandError

from app import EXAMPLE
from app.auth.callers import is_loopback
from app.cli.supervisor import stop_with_supervisor, supervise_processes
from app.context import Context
from app.db.models import Queue
from app.errors import OUTAGE_ERRORS
from app.logs import configure_logging
from app.settings import Settings, load_settings
from loomsc_core.errors import InputError

_WORKER_COMMANDS = [["worker", "--queue", queue] for queue in get_args(Queue)]


def start_all(*, host: str, port: int, data_dir: Path | None) -> None:
    """Supervise an API process and one worker per queue, until a stop signal.

    Parameters
    ----------
    host : str
        The address to listen on.
    port : int
        The TCP port to listen on.
    data_dir : Path | None
        Overrides LOOMSC_DATA_DIR.
    """
    settings = _configure_process(data_dir)
    _validate_address(settings, host, port)
    _prepare_context(settings).close()
    threading.Thread(target=_print_banner, args=(settings, host, port), daemon=True).start()
    supervise_processes([["api", "--host", host, "--port", str(port)], *_WORKER_COMMANDS])


def start_api(*, host: str, port: int, data_dir: Path | None, supervised: bool) -> None:
    """Run the API in this process, until a stop signal.

    Parameters
    ----------
    host : str
        The address to listen on.
    port : int
        The TCP port to listen on.
    data_dir : Path | None
        Overrides LOOMSC_DATA_DIR.
    supervised : bool
        Whether a supervisor started this process and has prepared the database.
    """
    from app.api import run_server

    settings = _configure_process(data_dir)
    _validate_address(settings, host, port)
    run_server(_open_context(settings, supervised), host=host, port=port)


def start_worker(*, queue: Queue | Literal["all"], data_dir: Path | None, supervised: bool) -> None:
    """Run workers, until a stop signal.

    Parameters
    ----------
    queue : Queue | Literal['all']
        The queue to consume in this process; `all` supervises one child per queue.
    data_dir : Path | None
        Overrides LOOMSC_DATA_DIR.
    supervised : bool
        Whether a supervisor started this process and has prepared the database.
    """
    settings = _configure_process(data_dir)
    if queue == "all":
        _prepare_context(settings).close()
        supervise_processes(_WORKER_COMMANDS)
    else:
        from worker.main import run_worker

        run_worker(_open_context(settings, supervised), queue=queue)


def _configure_process(data_dir: Path | None) -> Settings:
    if data_dir is not None:
        os.environ["LOOMSC_DATA_DIR"] = str(data_dir)  # Inherited by child processes.
    try:
        settings = load_settings()
    except InputError as error:
        _exit_with_error(error.message)
    configure_logging(settings)
    return settings


def _open_context(settings: Settings, supervised: bool) -> Context:
    if not supervised:
        return _prepare_context(settings)
    stop_with_supervisor()
    return Context.open(settings)


def _prepare_context(settings: Settings) -> Context:
    try:
        context = Context.open(settings)
        context.prepare()
    except CommandError:
        _exit_with_error("The database is from a later release of LoomSC. Upgrade to open it.")
    except ModuleNotFoundError as error:
        _exit_with_error(f"{error}. PostgreSQL needs: pip install 'loomsc[postgres]'")
    except (OSError, *OUTAGE_ERRORS) as error:
        _exit_with_error(f"Cannot open the stored data: {getattr(error, 'orig', error)}")
    return context


def _validate_address(settings: Settings, host: str, port: int) -> None:
    if not settings.api_keys and not is_loopback(host):
        _exit_with_error(
            f"Without keys, anyone who can reach {host or 'this machine'} could read and delete "
            "all data. Set LOOMSC_API_KEYS=OWNER:KEY, or leave --host at 127.0.0.1."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        _exit_with_error(f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port.")


def _print_banner(settings: Settings, host: str, port: int) -> None:
    """Wait until the service is ready, then print its URL and an example command."""
    name = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = str(httpx.URL(scheme="http", host=name, port=port))
    with httpx.Client(trust_env=False, timeout=10) as client:
        while True:
            time.sleep(0.3)
            with suppress(httpx.HTTPError):
                if client.get(f"{url}/readyz").is_success:
                    break
    key = ' -H "Authorization: Bearer $KEY"' if settings.api_keys else ""
    form = shlex.quote(f"file=@{EXAMPLE}")
    print(
        f"\nLoomSC is ready at {url} (API reference: {url}/docs)\n"
        f"Data is stored in {settings.data_dir}. Cluster an example:\n\n"
        f"  curl{key} -F {form} '{url}/v1/jobs?wait=60'\n",
        flush=True,
    )


def _exit_with_error(message: str) -> NoReturn:
    sys.exit(f"loomsc: {message}")
