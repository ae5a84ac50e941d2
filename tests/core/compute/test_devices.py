"""Device discovery, memory limits, out-of-memory retries and the caller's torch settings."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from loomsc_core import LoomSC
from loomsc_core.compute import devices
from loomsc_core.compute.cgroups import read_memory_limit
from loomsc_core.synthetic import union_of_subspaces
from tests.core import reference

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def test_visible_gpu_with_old_driver_falls_back_to_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert list(devices.list_devices()) == ["cpu"]
    assert LoomSC(4).fit(reference.make_subspace_samples()[0]).resolved_["device"] == "cpu"


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
        "cusolver error: CUSOLVER_STATUS_INTERNAL_ERROR, when calling `cusolverDnCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "GET was unable to find an engine to execute this computation",
        "CUDA error: out of memory",
    ],
)
def test_library_allocation_failure_is_retried(message):
    errors = [RuntimeError(message)]

    def fail_once():
        if errors:
            raise errors.pop()
        return devices.get_chunk_size(1, torch.device("cpu"))

    assert devices.run_with_oom_retry(fail_once, torch.device("cpu")) == 2**19


def test_other_runtime_error_is_raised():
    with pytest.raises(RuntimeError, match="size"):
        devices.run_with_oom_retry(lambda: torch.ones(2) @ torch.ones(3), torch.device("cpu"))


@pytest.mark.parametrize(
    ("membership", "limit_file"),
    [
        ("0::/", "memory.max"),
        ("0::/system.slice/loomsc.service", "system.slice/memory.max"),
        ("5:cpu,cpuacct:/x\n4:memory:/docker/abc", "memory/memory.limit_in_bytes"),
        ("4:memory:/slurm/job_1", "memory/slurm/job_1/memory.limit_in_bytes"),
    ],
)
def test_cgroup_limit_is_read(tmp_path, membership, limit_file):
    files = {"proc/self/cgroup": membership, f"sys/fs/cgroup/{limit_file}": "12345\n"}
    for name, make_counts in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(make_counts)
    assert read_memory_limit(tmp_path) == 12345


def test_caller_torch_settings_change_no_result_and_are_restored(device):
    """In a subprocess, as the settings are global and accumulate."""
    program = f"""
import numpy as np, torch
from loomsc_core import LoomSC
from tests.core import reference

def fit_all():
    images, results = reference.make_striped_images(60)[0], []
    for options in ({{}}, {{"encoder": "conv", "pretrain_epochs": 1, "joint_epochs": 1}}):
        model = LoomSC(3, device="{device}", **options).fit(images)
        model.explain()
        results += [model.confidence_, model.predict(images)]
    return results

expected = fit_all()
torch.set_float32_matmul_precision("medium")
torch.backends.cudnn.benchmark = True
torch.set_default_dtype(torch.float64)
with torch.autocast("{device}", torch.bfloat16), torch.inference_mode():
    assert np.array_equal(fit_all(), expected)
    assert torch.is_autocast_enabled("{device}")
assert torch.get_default_dtype() == torch.float64 and torch.backends.cudnn.benchmark
assert torch.get_float32_matmul_precision() == "medium" and torch.backends.cudnn.allow_tf32
torch.backends.fp32_precision = "tf32"
torch.backends.cudnn.conv.fp32_precision = "ieee"
assert np.array_equal(fit_all(), expected)
assert torch.backends.cuda.matmul.fp32_precision == "tf32"
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.cuda
@requires_cuda
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"affinity": "sharpened"},
        {"joint_epochs": 1, "encoder": "none", "preset": "paper", "width": 40},
    ],
)
def test_cuda_fit_of_a_million_rows_repeats(options):
    samples, _ = union_of_subspaces(1_000_000, n_features=128, noise=0.5)
    first, second = (LoomSC(10, device="cuda", **options).fit(samples) for _ in range(2))
    assert np.array_equal(first.labels_, second.labels_)
    assert np.array_equal(first.confidence_, second.confidence_)


@pytest.mark.cuda
@requires_cuda
def test_device_side_assertion_makes_the_device_unusable():
    program = """
import contextlib, torch
from loomsc_core.compute.devices import is_device_usable
assert is_device_usable("cuda:0")
with contextlib.suppress(RuntimeError):
    torch.ones(1, device="cuda")[torch.tensor([5], device="cuda")].item()
assert not is_device_usable("cuda:0")
"""
    subprocess.run([sys.executable, "-c", program], check=True)
