"""Device assignment and warm-up of a pool process."""

import numpy as np

import loomsc_core
from app import EXAMPLE
from app.db.models import Queue
from app.storage.base import Storage
from app.tasks.workers import WorkerCapacity
from loomsc_core import readers
from loomsc_core.params import Params


def list_gpus() -> list[str]:
    """Return the names of the visible GPUs."""
    from loomsc_core.compute import devices

    return [name for name in devices.list_devices() if name != "cpu"]


def warm_up(storage: Storage, queue: Queue, process_index: int) -> WorkerCapacity:
    """Run a small fit, so that no task pays for imports and first calls.

    Parameters
    ----------
    storage : Storage
        Provides a scratch directory.
    queue : Queue
        The queue that this process consumes.
    process_index : int
        The index in the pool. GPUs are assigned to training processes round-robin.

    Returns
    -------
    WorkerCapacity
        The CPU and the assigned GPU, with their memory.
    """
    from loomsc_core.compute import devices

    memory_by_device = devices.list_devices()
    gpus = list_gpus() if queue == "train" else []
    names = ["cpu", gpus[process_index % len(gpus)]] if gpus else ["cpu"]
    samples = np.random.default_rng(0).normal(size=(40, 6))
    model = loomsc_core.LoomSC.from_params(Params(n_clusters=2, device=names[-1])).fit(samples)
    if queue == "train":
        model.explain()
    else:
        model.predict_with_confidence(samples)
        with storage.scratch_directory() as scratch:
            readers.read(EXAMPLE, folder=scratch)
    return WorkerCapacity(queue, {name: memory_by_device[name] for name in names})
