import numpy as np
import pytest
import torch

from loomsc_core.compute.context import FitContext

_NO_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, _NO_CUDA])])
def device(request):
    """A tensor made without naming its device lands on `meta`, and fails the test."""
    with torch.device("meta"), torch.no_grad():
        yield request.param


@pytest.fixture
def context(device):
    return FitContext(torch.device(device))


@pytest.fixture(params=range(4))
def rng(request):
    return np.random.default_rng(request.param)
