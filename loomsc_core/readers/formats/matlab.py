"""MATLAB files up to version 7, which scipy loads in full."""

import io
import struct
import subprocess
import sys
import zlib
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from math import prod
from pathlib import Path
from typing import IO, Any

from scipy.io import loadmat

from loomsc_core.readers.catalog import read_catalog
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.formats.matlab_values import MatlabDecoder

_HEADER_BYTES = 128
_COMPRESSED_TYPE = 15  # The type of an element that holds a deflated variable.
_CELL_CLASS, _STRUCT_CLASS = 1, 2
_SUBSYSTEM = "__function_workspace__"  # scipy's name for the variable that has none.
_PROBE_SCRIPT = "import sys, scipy.io; scipy.io.loadmat(sys.argv[1], appendmat=False)"


def read_mat(context: ReadContext) -> Dataset:
    """Read the matrices, structs, cell arrays and tables of a MAT-file."""
    variables = _load_variables(context, context.path)

    @cache
    def load_subsystem() -> list[Any]:
        path = context.create_scratch_path()  # The subsystem is a MAT-file with an 8-byte header.
        with context.path.open("rb") as file:
            path.write_bytes(file.read(_HEADER_BYTES) + variables[_SUBSYSTEM].tobytes()[8:])
        content = _load_variables(context, path, variable_names=[_SUBSYSTEM])[_SUBSYSTEM]
        return list(content["MCOS"].item().item()[-1].flat)

    decoder = MatlabDecoder(context, lambda index: load_subsystem()[index])
    names = [name for name in variables if not name.startswith("__")]
    entries = [entry for name in names for entry in decoder.iter_entries(name, variables[name])]
    return read_catalog(context, entries)


def _load_variables(context: ReadContext, path: Path, **options: Any) -> dict[str, Any]:
    with path.open("rb") as file:
        for n_variables, n_bytes in enumerate(accumulate(_iter_variable_sizes(file)), 1):
            context.check_member_count(n_variables)
            context.check_loaded_size(n_bytes)
        # scipy's compiled reader crashes on some corrupt files, so a subprocess loads each first.
        command = [sys.executable, "-P", "-c", _PROBE_SCRIPT, str(path)]
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True)
        return dict(loadmat(file, **options))


def _iter_variable_sizes(file: IO[bytes]) -> Iterator[int]:
    """Yield the size of each variable once loaded, as its header declares it."""
    order = "<" if file.read(_HEADER_BYTES).endswith(b"IM") else ">"
    while tag := file.read(8):
        element_type, size = struct.unpack(f"{order}II", tag)
        data = file.read(min(size, 1024))
        file.seek(size - len(data), io.SEEK_CUR)
        is_compressed = element_type == _COMPRESSED_TYPE
        header = zlib.decompressobj().decompress(data, 1024) if is_compressed else tag + data
        _, size, _, _, flags, _, _, n_bytes = struct.unpack_from(f"{order}8I", header + bytes(32))
        if flags & 0xFF in (_CELL_CLASS, _STRUCT_CLASS):  # scipy allocates before it reads these.
            size = max(size, 8 * prod(struct.unpack_from(f"{order}{n_bytes // 4}I", header, 32)))
        yield size
