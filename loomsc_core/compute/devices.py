"""Device selection, chunk sizes and out-of-memory retries."""

import re
from collections.abc import Callable
from contextvars import ContextVar

import numpy as np
import psutil
import torch
from torch import Tensor

from loomsc_core.compute.cgroups import read_memory_limit
from loomsc_core.compute.torch_state import isolate_torch_state
from loomsc_core.errors import InputError, LoomError
from loomsc_core.samples import Array

# Chunks of this many elements fit in a CPU's cache; a GPU needs far larger ones.
_CHUNK_ELEMENTS = {"cpu": 2**21, "cuda": 2**27}
_MIN_CHUNK_SCALE = 2**-8  # Bounds the number of out-of-memory retries.
_MAX_CACHE_ELEMENTS = 2**26  # 256 MB of float32.
_MIN_BFLOAT16_ELEMENTS = 2**15  # Each shape compiles a kernel, which small batches do not repay.
# Only torch's CUDA allocator raises OutOfMemoryError. Its CPU allocator, the driver and the CUDA
# libraries raise RuntimeError; a library also fails to create its handle when memory is short.
_OUT_OF_MEMORY_PATTERN = re.compile(
    r"can't allocate memory|out of memory|_ALLOC(ATION)?_FAILED|when calling `?cu\w+Create\("
    r"|CUDNN_STATUS_NOT_INITIALIZED|unable to find (an engine|a valid cuDNN algorithm)",
    re.IGNORECASE,
)
_chunk_scale: ContextVar[float] = ContextVar("chunk_scale", default=1.0)


def list_devices() -> dict[str, int]:
    """Return each usable device's memory in bytes, by name, GPUs first."""
    # `device_count` alone also counts GPUs whose driver is too old for this torch.
    indices = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    memory = {f"cuda:{i}": torch.cuda.get_device_properties(i).total_memory for i in indices}
    return memory | {"cpu": min(psutil.virtual_memory().total, read_memory_limit())}


def resolve_device(name: str) -> torch.device:
    """Return the device for a value of the `device` parameter. `cpu` never initializes CUDA."""
    names = ["cpu"] if name == "cpu" else list(list_devices())
    name = {"auto": names[0], "cuda": "cuda:0"}.get(name, name)
    if name not in names:
        message = f"There is no device {name}; the available devices are {', '.join(names)}."
        raise InputError("device_unavailable", message, "device")
    return torch.device(name)


def is_device_usable(name: str) -> bool:
    """Return False after a fatal CUDA error, which only a new process recovers from."""
    try:
        if name != "cpu":
            torch.cuda.synchronize(name)
    except RuntimeError:
        return False
    return True


def select_training_dtype(batch: Tensor) -> torch.dtype:
    """Select the dtype of products in decoders and in dense layers' gradients.

    Stored values stay float32. bfloat16 is faster on CPUs with instructions for it; on others torch
    also accumulates in it, which corrupts gradients.

    Parameters
    ----------
    batch : Tensor
        The operand.

    Returns
    -------
    torch.dtype
        bfloat16 or float32.
    """
    is_native = batch.is_cpu and torch.cpu.get_capabilities().get("avx512_bf16")
    is_large = batch.numel() >= _MIN_BFLOAT16_ELEMENTS
    return torch.bfloat16 if is_native and is_large else torch.float32


def to_device(rows: Array, device: torch.device) -> Tensor:
    """Copy rows to a device as floats.

    64-bit values stay float64, so that an offset can be subtracted exactly. uint8 is converted
    after the transfer.

    Parameters
    ----------
    rows : Array of shape (n_rows, ...)
        Host array.
    device : torch.device
        Device on which to compute.

    Returns
    -------
    Tensor of shape (n_rows, ...)
        float32 or float64 values.
    """
    if rows.dtype == np.uint8:
        return torch.as_tensor(np.require(rows, None, ["C", "W"]), device=device).float()
    dtype = np.float64 if rows.dtype.itemsize > 4 else np.float32
    return torch.as_tensor(np.require(rows, dtype, ["C", "W"]), device=device)


def get_free_bytes(device: torch.device) -> int:
    """Return the memory that this process can still allocate on `device`."""
    if device.type == "cpu":
        return min(psutil.virtual_memory().available, read_memory_limit())
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def get_chunk_size(row_size: int, device: torch.device) -> int:
    """Return the rows per chunk for `row_size` elements each; a multiple of 8, for SIMD."""
    rows = int(_CHUNK_ELEMENTS[device.type] * _chunk_scale.get()) // max(1, row_size)
    return 8 * max(1, rows // 8)


def fits_workspace(n_elements: int) -> bool:
    """Return whether an optional cache of `n_elements` floats may be allocated."""
    return n_elements <= _MAX_CACHE_ELEMENTS * _chunk_scale.get()


def run_with_oom_retry[Value](function: Callable[[], Value], device: torch.device) -> Value:
    """Call a function with chunks sized for the free memory, and smaller ones on failure.

    Parameters
    ----------
    function : Callable[[], Value]
        The computation; it must be safe to repeat.
    device : torch.device
        Device on which to compute.

    Returns
    -------
    Value
        The result of `function`.
    """
    # Once glibc has freed a block this large, it reuses chunks' memory instead of returning it to
    # the system each time. The block is never touched, so it costs nothing.
    np.empty(31 * 2**20, np.uint8)
    scale, working_bytes = 1.0, 64 * _CHUNK_ELEMENTS[device.type]
    while scale > _MIN_CHUNK_SCALE and working_bytes * scale > get_free_bytes(device):
        scale /= 2
    while scale >= _MIN_CHUNK_SCALE:
        token = _chunk_scale.set(scale)
        try:
            with isolate_torch_state(device):
                return function()
        except (MemoryError, RuntimeError) as error:
            is_typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
            if not is_typed and not _OUT_OF_MEMORY_PATTERN.search(str(error)):
                raise
        finally:
            _chunk_scale.reset(token)
        torch.cuda.empty_cache()  # The CUDA libraries allocate outside torch's cache.
        scale /= 4
    message = f"The fit needs more than the {get_free_bytes(device) / 1e9:.1f} GB free on {device}."
    message += " Use a smaller width, fewer samples or a larger device."
    raise LoomError("out_of_memory", message)
