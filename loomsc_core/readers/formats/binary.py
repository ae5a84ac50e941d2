"""Formats that are a header and then raw values: npy, npz, IDX and safetensors."""

import json
import struct
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import numpy as np

from loomsc_core.readers.arrays.spool import iter_blocks, spool_blocks
from loomsc_core.readers.catalog import Entry, read_catalog
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset, map_npy
from loomsc_core.readers.errors import make_format_error, make_pickle_error
from loomsc_core.readers.formats.members import Member
from loomsc_core.samples import Array

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_TENSOR_TYPES = {"BOOL": "?", "BF16": "<u2"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}"
    for kind in "UIF"
    for size in (1, 2, 4, 8)
    if (kind, size) != ("F", 1)
}


def _make_npy_entry(name: str, file: IO[bytes], load: Callable[[], Array]) -> Entry:
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    return Entry(name, shape, dtype, load, is_pickled=dtype.hasobject)


def read_npy(context: ReadContext) -> Dataset:
    """Read an npy file by memory-mapping it."""
    with context.path.open("rb") as file:
        return read_catalog(context, [_make_npy_entry("", file, partial(map_npy, context.path))])


def read_npz(context: ReadContext, members: list[Member]) -> Dataset:
    """Read an npz archive of arrays, or a sparse matrix that scipy saved."""

    def load(member: Member) -> Array:
        with member.open() as stream:
            return map_npy(context.extract_stream(stream))

    entries = {}
    for member in members:
        with member.open() as stream:
            name = member.name.removesuffix(".npy")
            entries[name] = _make_npy_entry(name, stream, partial(load, member))
    if not {"format", "shape", "data"} <= entries.keys():
        return read_catalog(context, list(entries.values()))

    from scipy.sparse import load_npz

    if any(entry.is_pickled for entry in entries.values()):
        raise make_pickle_error()
    context.check_memory_limit(sum(entry.n_bytes for entry in entries.values()))
    shape = tuple(entries["shape"].load().tolist())
    matrix = Entry("", shape, entries["data"].dtype, partial(load_npz, context.path), True)
    parts = ("format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets")
    vectors = [entry for name, entry in entries.items() if name not in parts and entry.rank == 1]
    return read_catalog(context, [matrix, *vectors])


def read_idx(context: ReadContext) -> Dataset:
    """Read an IDX file, the format of MNIST."""
    with context.path.open("rb") as file:
        *_, type_code, ndim = file.read(4)
        shape = struct.unpack(f">{ndim}I", file.read(4 * ndim))
    dtype = np.dtype(_IDX_TYPES[type_code])
    entry = Entry(
        "", shape, dtype, lambda: np.memmap(context.path, dtype, "r", 4 + 4 * ndim, shape)
    )
    return read_catalog(context, [entry])


def read_safetensors(context: ReadContext) -> Dataset:
    """Read a safetensors file by memory-mapping the selected tensor."""
    # The safetensors package copies each tensor into memory, and cannot give NumPy a bfloat16.
    with context.path.open("rb") as file:
        header_size = min(int.from_bytes(file.read(8), "little"), context.path.stat().st_size)
        context.check_memory_limit(8 * header_size)
        header = json.loads(file.read(header_size))
    header.pop("__metadata__", None)
    context.check_member_count(len(header))

    def make_entry(name: str, tensor: dict[str, Any]) -> Entry:
        shape, dtype = tuple(tensor["shape"]), np.dtype(_TENSOR_TYPES.get(tensor["dtype"]))

        def load() -> Array:
            if tensor["dtype"] not in _TENSOR_TYPES:
                raise make_format_error(f"of type {tensor['dtype']!s:.20}. Save it as float32")
            offset = 8 + header_size + tensor["data_offsets"][0]
            array = np.memmap(context.path, dtype, "r", offset, shape)
            if tensor["dtype"] != "BF16":
                return array
            # A bfloat16 is the upper half of a float32.
            words = (block.astype(np.uint32) << 16 for block in iter_blocks(array))
            return spool_blocks(context, (block.view(np.float32) for block in words))

        return Entry(name, shape, dtype, load)

    return read_catalog(context, [make_entry(name, tensor) for name, tensor in header.items()])
