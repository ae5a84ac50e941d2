"""The checkpoint format. Its keys must stay, as a checkpoint outlives an upgrade."""

import json
import time
from typing import Any

import numpy as np
import safetensors.numpy
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.report import Epoch, Snapshot


def serialize_checkpoint(
    tensors: dict[str, Tensor], epochs: dict[str, int], context: FitContext
) -> bytes:
    """Serialize the training state as safetensors.

    Parameters
    ----------
    tensors : dict[str, Tensor]
        Weights, optimizer state and factors, by key.
    epochs : dict[str, int]
        Completed epochs per phase.
    context : FitContext
        Gives the elapsed time and the training history.

    Returns
    -------
    bytes
        The checkpoint.
    """
    record = {
        "done": epochs,
        "seconds": context.elapsed_seconds,
        "snapshots": [snapshot.model_dump() for snapshot in context.log.snapshots],
        "convergence": [point.model_dump() for point in context.log.convergence],
    }
    arrays = {name: x.contiguous().numpy(force=True) for name, x in tensors.items()}
    arrays["record"] = np.frombuffer(json.dumps(record).encode(), np.uint8)
    return safetensors.numpy.save(arrays)


def restore_checkpoint(state: bytes, context: FitContext) -> tuple[dict[str, Tensor], Any]:
    """Restore the clock and history of `context`; return the tensors and the completed epochs."""
    arrays = safetensors.numpy.load(state)
    record = json.loads(arrays.pop("record").tobytes())
    context.started_at = time.monotonic() - record["seconds"]
    context.log.snapshots = [Snapshot(**snapshot) for snapshot in record["snapshots"]]
    context.log.convergence = [Epoch(**point) for point in record["convergence"]]
    return {name: context.to_tensor(x.copy()) for name, x in arrays.items()}, record["done"]
