"""Isolation of a computation from the torch settings of the calling program."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def isolate_torch_state(device: torch.device) -> Iterator[None]:
    """Compute in IEEE float32 with deterministic kernels, then restore the caller's settings."""
    backends: Any = torch.backends
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        for device_type in {"cpu", device.type}:
            stack.enter_context(torch.autocast(device_type, enabled=False))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        for name, value in (("deterministic", True), ("benchmark", False)):
            stack.callback(setattr, backends.cudnn, name, getattr(backends.cudnn, name))
            setattr(backends.cudnn, name, value)
        # `cudnn.flags` is not used: it raises once a caller has set `fp32_precision`.
        mkldnn = backends.mkldnn
        for operation in (backends.cuda.matmul, backends.cudnn.conv, mkldnn.matmul, mkldnn.conv):
            if operation.fp32_precision not in ("ieee", "none"):
                stack.callback(_restore_precision, operation, operation.fp32_precision)
                operation.fp32_precision = "ieee"
        yield


def _restore_precision(operation: Any, precision: str) -> None:
    """The getter also reports an inherited value, which must stay inherited."""
    operation.fp32_precision = "none"
    if operation.fp32_precision != precision:
        operation.fp32_precision = precision
