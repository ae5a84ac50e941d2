"""The wheel, built from the files that the Dockerfile copies and installed in a new venv."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from benchmarks.harness.processes import require_program, wait_until
from benchmarks.harness.service import ROOT, Server


def copy_image_sources(target):
    lines = re.findall(r"^COPY (?!--from)(.+) \S+$", (ROOT / "docker/Dockerfile").read_text(), re.M)
    names = " ".join(lines).split()
    assert set(names) == set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M))
    target.mkdir()
    for name in names:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, target / name)


@pytest.fixture
def wheel_venv(tmp_path):
    """A new venv with the wheel, which takes its dependencies from the current environment."""
    venv_directory, source, python = (
        tmp_path / "environment",
        tmp_path / "source",
        [sys.executable, "-m"],
    )
    copy_image_sources(source)
    subprocess.run([*python, "build", "--wheel", "--no-isolation", source], check=True)
    venv.create(venv_directory, symlinks=True)
    pip = [
        *python,
        "pip",
        "--python",
        venv_directory / "bin/python",
        "install",
        "--no-deps",
        "--no-index",
    ]
    subprocess.run([*pip, "--no-compile", *source.glob("dist/*.whl")], check=True)
    shutil.rmtree(source)
    [packages] = venv_directory.glob("lib/*/site-packages")
    # .pth files in a directory added this way are ignored, so the checkout is not importable.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return venv_directory


def test_installed_wheel_serves_from_directory_with_shadowing_modules(wheel_venv, tmp_path):
    require_program("curl")
    server = Server(tmp_path / "a user's directory")
    server.command[0] = str(wheel_venv / "bin/loomsc")
    server.env.pop("PYTHONPATH", None)
    server.env["OMP_NUM_THREADS"] = "2"  # Forked workers must also work with OpenMP threads.
    for name in ("app.py", "worker.py", "billiard.py"):
        (server.directory / name).write_text("raise SystemExit('This file shadows a package.')")
    with server, server.client() as api:
        line = wait_until(lambda: re.search(r"curl .*", server.read_log()))[0]
        assert str(wheel_venv) in line
        job = json.loads(subprocess.check_output(f"{line} --silent --noproxy '*'", shell=True))
        assert (job["summary"]["n_clusters"], job["summary"]["scores"]["acc"]) == (3, 1)
        assert len(api.fetch(job["links"]["labels"])["labels"]) == 180
        assert api.get("/").is_success and api.get("/docs").is_success
    assert '"level":"error"' not in server.read_log()
