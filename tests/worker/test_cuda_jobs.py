"""Jobs with `device=cuda`, through a real Celery worker."""

import pytest
import torch

from app import EXAMPLE
from benchmarks.harness.processes import wait_until
from benchmarks.harness.service import FAST_RECOVERY_SETTINGS, Server

# Makes a worker's fit fail once, and leaves its CUDA context broken.
FAULT_INJECTION = """
import os, sys
if "worker" in sys.argv or "worker" in sys.orig_argv:
    import torch
    from loomsc_core import diagnostics
    from loomsc_core.compute import devices
    explain = diagnostics.explain

    def fail_once(*arguments):
        if not os.path.exists(marker := os.environ["FAULT_MARKER"]):
            return explain(*arguments)
        os.remove(marker)
        if torch.cuda.is_available():
            torch.ones(1, device="cuda")[torch.tensor([5], device="cuda")].item()
        devices.is_device_usable = lambda name: False
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    diagnostics.explain = fail_once
"""


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_upload_is_clustered_on_cuda_and_predicted_on_cpu(api):
    job = api.cluster(EXAMPLE, device="cuda")
    assert (job["resolved"]["device"], job["summary"]["scores"]["acc"]) == ("cuda:0", 1)
    predicted = api.send_file(f"/v1/jobs/{job['id']}/predict", EXAMPLE).json()
    assert predicted["labels"] == api.fetch(job["links"]["labels"])["labels"]


@pytest.mark.cuda
def test_fatal_device_error_replaces_the_process_and_retries_the_job(tmp_path):
    """Without a GPU, the broken context is simulated."""
    (tmp_path / "sitecustomize.py").write_text(FAULT_INJECTION)
    server = Server(tmp_path, **FAST_RECOVERY_SETTINGS)
    search_path = ":".join(filter(None, [str(tmp_path), server.env.get("PYTHONPATH")]))
    server.env |= {"PYTHONPATH": search_path, "FAULT_MARKER": str(tmp_path / "fault")}
    with server, server.client() as api:
        (tmp_path / "fault").touch()
        job = api.cluster(EXAMPLE)
        starts = wait_until(lambda: server.find_log_events("Started", job_id=job["id"]))
    assert [start["attempt"] for start in starts] == [1, 2]
    assert starts[0]["pid"] != starts[1]["pid"]
