"""The OpenAPI document and docs/http.md, checked against the server's behavior."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from app.errors import STATUS_BY_CODE
from benchmarks.harness.samples import encode_npy
from benchmarks.harness.service import ROOT, Server

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)
# Real ids reach responses that generated ids cannot. DELETE requests get generated ids.
CONFIG = """
[parameters]
"query.wait" = 0

[[operations]]
include-method = ["GET", "POST"]

[operations.parameters]
"query.wait" = 0
"path.job_id" = "{job[id]}"
"path.other_id" = "{job[id]}"
"path.dataset_id" = "{job[dataset_id]}"
"path.prediction_id" = "{prediction[id]}"
"""


def test_schemathesis_finds_no_server_error_or_schema_mismatch(server, tmp_path):
    images = encode_npy(np.random.default_rng(0).random((30, 12, 12), np.float32))
    settings = {"api_keys": "fuzz:key", "data_dir": server.data_dir}
    with Server(tmp_path, command="api", **settings) as fuzzed, fuzzed.client("key") as api:
        job = api.cluster(images, n_clusters=2)
        prediction = api.wait_for_task(
            api.send_file(job["links"]["predict"] + "?wait=0", images).json()
        )
        (tmp_path / "schemathesis.toml").write_text(CONFIG.format(job=job, prediction=prediction))
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{fuzzed.url}/openapi.json",
        ]
        options = f"--checks {CHECKS} --phases examples,coverage,fuzzing --max-examples 10 --seed 1"
        options += " --exclude-operation-id-regex ^append_"  # It cannot serialize tus's media type.
        completed = subprocess.run(
            [*command, *options.split(), "--header", "Authorization: Bearer key"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert completed.returncode == 0, completed.stdout + completed.stderr
        assert not fuzzed.find_log_events("Request failed")


def test_api_reference_loads_only_local_assets(api):
    page = api.get("/docs").text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert assets
    assert all(asset.startswith("/") and api.get(asset).is_success for asset in assets)


def test_every_service_error_code_is_documented():
    raised_codes = {
        code
        for package in ("app", "worker")
        for path in (ROOT / package).rglob("*.py")
        for code in re.findall(r'ServiceError\(\s*"(\w+)"', path.read_text())
    }
    assert len(raised_codes) > 15
    assert raised_codes <= set(STATUS_BY_CODE)
    rows = re.findall(r"^\| `(\w+)` \| (\d+) \|", (ROOT / "docs/http.md").read_text(), re.MULTILINE)
    assert STATUS_BY_CODE.items() <= {(code, int(status)) for code, status in rows}


def test_every_operation_has_description(api):
    operations = [o for path in api.fetch("/openapi.json")["paths"].values() for o in path.values()]
    assert len(operations) > 20
    assert [o["operationId"] for o in operations if not o.get("description")] == []
