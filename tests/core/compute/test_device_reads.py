"""Counts reads of device values; on a GPU, each waits for all queued work."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from loomsc_core import LoomSC
from loomsc_core.compute import devices
from loomsc_core.training import alternation
from tests.core import reference

# The last two lines read a result's length or a solver's status.
_READS = {
    *("item", "tolist", "numpy", "cpu", "equal", "__bool__", "__float__", "__int__", "__index__"),
    *("nonzero", "unique", "bincount", "masked_select", "repeat_interleave", "quantile"),
    *("linalg_eigh", "linalg_eigvalsh", "linalg_svd", "linalg_solve", "linalg_pinv"),
}


class ReadCounter(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        is_masked = name in ("__getitem__", "__setitem__") and any(
            getattr(index, "dtype", None) is torch.bool
            for index in (args[1] if isinstance(args[1], tuple) else args[1:2])
        )
        if name in _READS or is_masked:
            self.counts[name] += 1
        return function(*args, **(kwargs or {}))


def count_reads(action):
    with ReadCounter() as mode:
        action()
    return mode.counts


def make_counts():
    return np.random.default_rng(0).poisson(0.05, (200, 300))


def make_subspaces():
    return reference.make_subspace_samples()[0]


def make_stripes():
    return reference.make_striped_images()[0]


@pytest.mark.parametrize("make_samples", [make_subspaces, make_stripes, make_counts])
def test_predict_reads_device_only_for_outputs(device, make_samples, monkeypatch):
    samples = make_samples()
    model = LoomSC(3, device=device).fit(samples)
    monkeypatch.setitem(devices._CHUNK_ELEMENTS, device, 1)
    assert count_reads(lambda: model.predict(samples)) == {"numpy": 4}


@pytest.mark.parametrize("make_samples", [make_subspaces, make_stripes])
def test_fit_device_reads_do_not_grow_with_chunk_count(device, make_samples, monkeypatch):
    samples, model = (
        make_samples(),
        LoomSC(4 if make_samples is make_subspaces else 3, device=device),
    )
    baseline = count_reads(lambda: model.fit(samples))
    monkeypatch.setitem(devices._CHUNK_ELEMENTS, device, 1)
    # Rounding may cost a solver one more round.
    assert count_reads(lambda: model.fit(samples)).total() == pytest.approx(baseline.total(), abs=6)


@pytest.mark.parametrize("options", [{"encoder": "conv"}, {"encoder": "mlp"}, {"preset": "deep"}])
def test_minibatch_epoch_does_not_read_device(device, options, monkeypatch):
    step, observed = alternation.Alternation.run_network_epoch, []

    def run_counted_epoch(self, epoch):
        with ReadCounter() as mode:
            losses = step(self, epoch)
        observed.append(mode.counts.total())
        return losses

    monkeypatch.setattr(alternation.Alternation, "run_network_epoch", run_counted_epoch)
    LoomSC(3, pretrain_epochs=1, joint_epochs=1, device=device, **options).fit(make_stripes())
    assert observed == [0, 0]
