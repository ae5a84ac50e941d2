import csv
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet

from app import EXAMPLE
from benchmarks.harness.processes import find_free_port, wait_until
from benchmarks.harness.service import ENDLESS_PARAMS, LOOMSC, Server, build_environment
from loomsc_core import LoomSC
from loomsc_core.params import Params
from loomsc_core.readers import ReadOptions
from tests.app.cli.running import run_command

SERVER_MODULES = {"celery", "sqlalchemy", "torch"}
READERS = {
    "csv": lambda path: [int(row["label"]) for row in csv.DictReader(path.read_text().split())],
    "json": lambda path: json.loads(path.read_text())["labels"],
    "npy": lambda path: np.load(path).tolist(),
    "parquet": lambda path: parquet.read_table(path)["label"].to_pylist(),
}


pytestmark = pytest.mark.usefixtures("empty_directory")
run_cluster = partial(run_command, "cluster")


def run_subprocess(*arguments):
    """Return the command's output and the names of the modules that it imported."""
    command = [sys.executable, "-X", "importtime", LOOMSC, "cluster", *arguments]
    completed = subprocess.run(
        command, capture_output=True, text=True, check=True, env=build_environment()
    )
    return completed.stdout, {
        line.rpartition("|")[2].strip() for line in completed.stderr.splitlines()
    }


def test_cluster_prints_summary_and_saves_model(target_arguments):
    completed = run_cluster(
        EXAMPLE, "-k", 3, "--ignore_columns", "x12", "--model", "model", *target_arguments
    )
    assert "3 clusters in example.csv: 180 samples of 11 values" in completed.stdout
    assert "ACC 100.0%" in completed.stdout
    assert "Warning (columns_set_aside)" in completed.stdout
    assert not completed.stderr
    assert LoomSC.load("model").n_features_in_ == 11


def test_model_is_written_through_symlink(target_arguments):
    Path("latest").symlink_to("model")
    run_cluster(EXAMPLE, "-k", 3, "--model", "latest", *target_arguments)
    assert Path("latest").is_symlink()
    assert LoomSC.load("model").n_clusters_ == 3


@pytest.mark.parametrize("suffix", READERS)
def test_output_suffix_selects_label_format(target_arguments, suffix):
    output = Path(f"labels.{suffix}")
    run_cluster(EXAMPLE, "-k3", "-o", output, *target_arguments)
    classes = [line.rpartition(",")[2] for line in EXAMPLE.read_text().split()[1:]]
    assert len(set(zip(READERS[suffix](output), classes, strict=True))) == 3


def test_markup_escapes_and_formulas_are_escaped(target_arguments):
    table = Path("[red]\x1b[2J.csv")
    table.write_text(EXAMPLE.read_text().replace("p001", "=1+1").replace("class", "[/bold]\x07"))
    completed = run_cluster(table, "-k", 3, "-o", "-", *target_arguments)
    header, first, *rest = csv.reader(completed.stdout.splitlines())
    assert (header, first[0], len(rest)) == (["id", "label", "confidence"], "'=1+1", 179)
    assert r"[red]\x1b[2J.csv" in completed.stderr
    assert "[/bold]" in completed.stderr
    assert not {"\x1b", "\x07"} & set(completed.stderr)


def test_rejected_job_leaves_no_output_or_dataset(target_arguments, api):
    datasets = api.fetch("/v1/datasets")
    Path("kept.csv").write_text("earlier")
    completed = run_cluster(
        EXAMPLE, "-k", 500, "-o", "kept.csv", "--model", "model", *target_arguments, status=1
    )
    assert completed.stderr.startswith("loomsc: n_clusters=500 is more than")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"kept.csv": "earlier"}
    assert api.fetch("/v1/datasets") == datasets


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "absent.csv: No such file"),
        ([os.devnull], "is not a file"),
        ([".", "-o", "labels.csv"], "inside the input directory"),
        (["data.csv", "--export", "out.npy"], ".csv, .parquet"),
        (["data.csv", "--report", "-"], "Name a file"),
        (["data.csv", "--reference", "absent"], "absent: No such file"),
        (["data.csv", "--tags", "weekly"], "--tags needs a server"),
        (["s3://exports/data.csv"], "An import needs a server"),
        (["data.csv", "--preset", "fast"], "preset cannot be 'fast'"),
        (["data.csv", "--image-shape", "big"], "image_shape cannot be 'big'"),
        (["data.csv", "-o", "absent/labels.csv"], "absent/labels.csv: No such file"),
        (["data.csv", "--model", "."], "Is a directory"),
        (["data.csv", "-o", "labels.txt"], ".csv, .npy, .parquet"),
        (["data.csv", "-o", "data.csv"], "would be overwritten"),
    ],
)
def test_invalid_arguments_fail_before_reading(arguments, message):
    Path("data.csv").touch()
    assert message in run_cluster(*arguments, status=1).stderr


def test_unknown_option_error_suggests_closest_name():
    assert "--label-column" in run_cluster(EXAMPLE, "--label-colum", "class", status=2).stderr


def test_limits_are_read_from_environment():
    assert "the limit is 10." in run_cluster(EXAMPLE, status=1, LOOMSC_MAX_SAMPLES="10").stderr
    assert "LOOMSC_MAX_SAMPLES:" in run_cluster(EXAMPLE, status=1, LOOMSC_MAX_SAMPLES="ten").stderr


def test_unreachable_server_error_names_url():
    url = f"http://127.0.0.1:{find_free_port()}"
    assert f"No response from {url}" in run_cluster(EXAMPLE, "--url", url, status=1).stderr


def test_api_key_and_npz_key_options_are_independent(server, tmp_path):
    np.savez("two.npz", first=np.eye(8), second=np.eye(9))
    settings = {"api_keys": "lab:secret", "data_dir": server.data_dir}
    with Server(tmp_path / "api", command="api", **settings) as keyed_server:
        arguments = ["two.npz", "--key", "second", "-k", 2, "--url", keyed_server.url]
        assert "LOOMSC_API_KEY" in run_cluster(*arguments, status=1).stderr
        assert "9 samples" in run_cluster(*arguments, "--api-key", "secret").stdout
        assert "9 samples" in run_cluster(*arguments, LOOMSC_API_KEY="secret").stdout


def test_help_lists_every_field_without_server_dependencies():
    text, modules = run_subprocess("--help")
    for name in (*Params.model_fields, *ReadOptions.model_fields):
        assert f"--{name.replace('_', '-')} " in text
    assert not modules & {*SERVER_MODULES, "fastapi", "httpx", "pyarrow", "scipy"}


def test_remote_run_excludes_server_dependencies(server):
    text, modules = run_subprocess(EXAMPLE, "-k3", "-o", "labels.csv", "--url", server.url)
    assert f"{server.url}/#/jobs/" in text
    assert not modules & SERVER_MODULES


def test_terminal_shows_progress_and_sigint_cancels_job(server, api):
    options = [f"--{name}={value}" for name, value in ENDLESS_PARAMS.items()]
    command = [LOOMSC, "cluster", EXAMPLE, "--url", server.url, *options]
    controller, terminal = pty.openpty()
    os.set_blocking(controller, False)
    screen = bytearray()

    def is_training_displayed():
        with suppress(BlockingIOError):
            screen.extend(os.read(controller, 2**16))
        return b"pretraining" in screen

    with subprocess.Popen(
        command, stderr=terminal, env=build_environment() | {"TERM": "xterm"}
    ) as program:
        try:
            wait_until(is_training_displayed)
        finally:
            program.send_signal(signal.SIGINT)
    is_training_displayed()
    os.close(controller)
    os.close(terminal)
    assert program.returncode == 130
    assert b"Traceback" not in screen
    assert api.fetch("/v1/jobs", limit=1)["items"][0]["status"] == "cancelled"
