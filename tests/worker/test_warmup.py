"""GPU assignment to pool processes, with a mocked device list."""

import subprocess
import sys
from unittest.mock import Mock

import pytest

import loomsc_core
from loomsc_core.compute import devices
from worker.warmup import list_gpus, warm_up


@pytest.fixture(autouse=True)
def mock_eleven_gpus(monkeypatch):
    gpus = {f"cuda:{index}": 80 for index in range(11)}
    monkeypatch.setattr(devices, "list_devices", lambda: gpus | {"cpu": 8})
    monkeypatch.setattr(loomsc_core.LoomSC, "from_params", Mock())


def test_each_training_process_gets_distinct_gpu():
    capacities = [warm_up(Mock(), "train", index) for index in range(len(list_gpus()))]
    assert [set(capacity.devices) for capacity in capacities] == [
        {"cpu", f"cuda:{n}"} for n in range(11)
    ]


def test_imports_before_fork_do_not_initialize_cuda():
    script = (
        "import torch\n"
        "torch.cuda.is_available = torch.cuda.device_count = torch.cuda._lazy_init = None\n"
        "import worker.main, loomsc_core.estimator"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
