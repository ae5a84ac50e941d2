"""Every example in the README and the docs runs, and their tables are complete."""

import csv
import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from benchmarks.harness.service import LOOMSC, ROOT, build_environment
from loomsc_core.params import Params

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    ("page", "language"),
    [
        (page, language)
        for page in PAGES
        for language in ("sh", "python")
        if find_code_blocks(page, language)
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_documentation_examples_succeed(page, language, server, tmp_path):
    for directory in (tmp_path, tmp_path / "app"):
        directory.mkdir(exist_ok=True)
        for name in ("example.csv", "customers.csv"):
            shutil.copy(ROOT / "app" / name, directory)
    script = "\n".join(find_code_blocks(page, language)).replace(
        "localhost:8000", f"localhost:{server.port}"
    )
    strict = 'set -euo pipefail; curl() { command curl --fail-with-body "$@"; }\n'
    command = (
        ["bash", "-c", strict + script] if language == "sh" else [sys.executable, "-Pc", script]
    )
    variables = build_environment() | {"PATH": f"{LOOMSC.parent}{os.pathsep}{os.environ['PATH']}"}
    completed = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stdout + completed.stderr
    assert '"status":"failed"' not in completed.stdout
    if page.name == "tutorial.md":
        check_tutorial_segments(tmp_path / "segments2.csv")


def check_tutorial_segments(path):
    """The tutorial names clusters by number, which is right only for the result that it shows."""
    rows = list(csv.DictReader(path.read_text().splitlines()))
    names = {
        "free": "Students",
        "family": "Families",
        "basic": "Retirees",
        "business": "Businesses",
    }
    for label, (plan, name) in enumerate(names.items()):
        segments = Counter((x["label"], x["cluster_name"]) for x in rows if x["plan"] == plan)
        assert segments.most_common(1)[0][0] == (str(label), name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documentation_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
            ]


def test_core_parameters_and_codes_are_documented():
    text = "".join(page.read_text() for page in PAGES)
    source = "".join(path.read_text() for path in ROOT.glob("loomsc_core/**/*.py"))
    codes = set(re.findall(r'(?:Error\(|warn\(|yield \()\s*"([a-z_]+)",', source))
    assert len(codes) > 20
    assert [name for name in codes | set(Params.model_fields) if f"`{name}`" not in text] == []
