import socket
import subprocess
import sys

import pytest
from sqlalchemy import text

from benchmarks.harness.processes import find_free_port
from benchmarks.harness.service import LOOMSC, build_environment


def run_failing_command(directory, *arguments, **settings):
    completed = subprocess.run(
        [LOOMSC, *map(str, arguments)],
        cwd=directory,
        env=build_environment(**settings),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert completed.returncode == 1
    assert "Traceback" not in completed.stderr
    return completed.stderr


def test_help_excludes_server_dependencies():
    command = [sys.executable, "-X", "importtime", LOOMSC, "--help"]
    completed = subprocess.run(command, capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in completed.stderr.splitlines()}
    assert "serve" in completed.stdout
    assert "typer" in modules
    assert not modules & {"celery", "fastapi", "numpy", "sqlalchemy", "torch"}


@pytest.mark.parametrize("command", ["serve", "api"])
def test_non_loopback_host_without_keys_exits_with_error(tmp_path, command):
    assert "LOOMSC_API_KEYS" in run_failing_command(tmp_path, command, "--host", "0.0.0.0")
    assert not list(tmp_path.iterdir())


def test_occupied_port_exits_with_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "Try another --port" in run_failing_command(
            tmp_path, "serve", "--port", listener.getsockname()[1]
        )


def test_invalid_setting_error_names_variable_without_value(tmp_path):
    message = run_failing_command(tmp_path, "worker", api_keys="s3cret")
    assert "LOOMSC_API_KEYS" in message
    assert "s3cret" not in message


def test_database_from_later_release_exits_with_error(context, tmp_path):
    with context.database.transaction() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    assert "later release" in run_failing_command(
        tmp_path, "api", "--port", find_free_port(), "--data-dir", "data"
    )
