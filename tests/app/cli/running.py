"""Running the command line in the test's process."""

import csv
import json
from pathlib import Path

from typer.testing import CliRunner

from app import EXAMPLE
from app.cli.commands import cli

CUSTOMERS = EXAMPLE.with_name("customers.csv")


def run_command(*arguments, status=0, **env):
    completed = CliRunner().invoke(cli, list(map(str, arguments)), env=env, catch_exceptions=False)
    assert completed.exit_code == status, completed.output
    return completed


def run_for_json(*arguments):
    return json.loads(run_command(*arguments, "--json").stdout)


def read_csv(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))
