"""A full disk, on a small tmpfs in the server's own mount namespace."""

import errno
import subprocess
from pathlib import Path

import numpy as np
import pytest

from app import EXAMPLE
from benchmarks.harness.processes import require_program, wait_until
from benchmarks.harness.samples import encode_npy
from benchmarks.harness.service import FAST_RECOVERY_SETTINGS, Server, assert_problem

MIB = 2**20
MOUNT = 'mkdir -p data && mount -t tmpfs -o size=48m disk data && exec "$@"'


@pytest.fixture
def server(tmp_path):
    mounted = [require_program("unshare"), "--map-root-user", "--mount", "sh", "-c", MOUNT, "sh"]
    if subprocess.run([*mounted, "true"], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("This user may not mount a file system")
    server = Server(tmp_path, min_free_bytes=0, **FAST_RECOVERY_SETTINGS)
    server.command = mounted + server.command
    with server:
        yield server


def fill_disk(server, free_bytes: int = 0) -> Path:
    filler = Path(f"/proc/{server.process.pid}/root{server.data_dir}/filler")
    with filler.open("wb", buffering=0) as file:
        with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
            for _ in range(50):
                file.write(bytes(MIB))
        file.truncate(file.tell() - free_bytes)
    return filler


def test_full_disk_gets_507_and_corrupts_nothing(server):
    samples = np.random.default_rng(0).random((2000, 500), np.float32)
    with server.client() as api:
        job, unused_dataset = api.cluster(EXAMPLE, n_clusters=3), api.upload(encode_npy(samples))
        labels = api.fetch(job["links"]["labels"])

        # The upload fits, but the parsed array does not.
        fill_disk(server, free_bytes=3 * MIB)
        table = b"\n".join([b",".join([b"1"] * 500)] * 1500 + [b",".join([b"0.123"] * 500)])
        assert_problem(api.send_file("/v1/datasets?wait=60", table), 507, "disk_full")

        filler = fill_disk(server)
        assert_problem(api.send_file("/v1/jobs", EXAMPLE), 507, "disk_full")
        assert_problem(
            api.post("/v1/datasets", content=iter([encode_npy(samples)])), 507, "disk_full"
        )
        assert api.fetch(job["links"]["labels"]) == labels
        assert api.delete(unused_dataset["links"]["self"]).status_code == 204

        filler.unlink()
        wait_until(lambda: api.get("/readyz").is_success)
        repeated = api.wait_for_task(api.submit({"id": job["dataset_id"]}, n_clusters=3))
        assert api.fetch(repeated["links"]["labels"]) == labels
