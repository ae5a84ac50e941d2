import gzip
import io
import json
import struct
import subprocess
import sys
import zipfile
import zlib

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

from loomsc_core.readers import Limits

# Reads each file under a memory limit, and reports its result and CPU time.
MEMORY_LIMITED_SCRIPT = """
import json, resource, sys, tempfile, time
from pathlib import Path
import psutil
from loomsc_core.errors import InputError
from loomsc_core.readers import read
from loomsc_core.readers.formats import binary, delimited, excel, hdf5, images, matlab, parquet

memory = psutil.Process().memory_info().data + 400 * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
results = {}
for path in map(Path, sys.argv[1:]):
    start = time.process_time()
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        try:
            outcome = list(read(path, folder=Path(directory)).samples.shape)
        except InputError as error:
            outcome = error.code
    results[path.name] = [outcome, time.process_time() - start]
print(json.dumps([results, sorted({"torch"} & set(sys.modules))]))
"""


def make_npy_header(shape):
    file = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def write_zip(path, name, content, size=None):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
        archive.filelist[0].file_size = size or len(content)


def make_oversized_png(side):
    file = io.BytesIO()
    Image.new("L", (1, 1)).save(file, "PNG")
    png = file.getvalue()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def write_unallocated_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("X", (2_000_000, 1000), "f4", chunks=True)


def write_oversized_xlsx(path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    workbook.save(path)


def write_oversized_mat(path):
    variable = zlib.compress(struct.pack("<II", 14, 2**32 - 8))
    header = b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM"
    path.write_bytes(header + struct.pack("<II", 15, len(variable)) + variable)


def write_oversized_sparse(path):
    with path.open("wb") as file:
        np.savez(file, format="coo", shape=[10**12, 5], data=[1.0], row=[0], col=[0])


def write_large_npy(path):
    """Write a valid npy file that exceeds the memory limit, as a sparse file."""
    with path.open("wb") as file:
        file.truncate(file.write(make_npy_header((160_000, 784))) + 160_000 * 784 * 4)


OVERSIZED_FILES = {
    "npy": lambda path: path.write_bytes(make_npy_header((1_000_000, 1_000_000))),
    "npz": lambda path: write_zip(path, "X.npy", make_npy_header((1_000_000, 1_000_000))),
    "zip": lambda path: write_zip(path, "a.csv", bytes(1000), size=2**33),
    "gzip": lambda path: path.write_bytes(gzip.compress(bytes(2**22)) * 2000),
    "png": lambda path: write_zip(path, "a.png", make_oversized_png(10_000)),
    "huge png": lambda path: write_zip(path, "a.png", make_oversized_png(100_000)),
    "idx": lambda path: path.write_bytes(b"\0\0\x08\x02" + b"\xff" * 8),
    "hdf5": write_unallocated_hdf5,
    "xlsx": write_oversized_xlsx,
    "mat": write_oversized_mat,
    "sparse": write_oversized_sparse,
}

VALID_FILES = {
    "large npy": (write_large_npy, [160_000, 784]),
    "csv": (lambda path: path.write_text("id,a\nx,1.5\ny,2\n"), [2, 1]),
    "parquet": (pd.DataFrame({"id": ["x", "y"], "v": [[1.5], [2]]}).to_parquet, [2, 1]),
}


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA requires Linux.")
def test_oversized_files_are_rejected_within_memory_and_time_limits(tmp_path):
    writers = OVERSIZED_FILES | {name: write for name, (write, _) in VALID_FILES.items()}
    for name, write in writers.items():
        write(tmp_path / name)
    command = [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *(tmp_path / name for name in writers)]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout
    results, heavy_imports = json.loads(output)
    expected = dict.fromkeys(OVERSIZED_FILES, "limit_exceeded") | {
        n: s for n, (_, s) in VALID_FILES.items()
    }
    assert {name: outcome for name, (outcome, _) in results.items()} == expected
    assert max(seconds for _, seconds in results.values()) < 5
    assert not heavy_imports


@pytest.mark.parametrize(
    "form", [lambda f: f.to_csv(index=False), pd.DataFrame.to_parquet, pd.DataFrame.to_numpy]
)
@pytest.mark.parametrize(
    ("limit", "required"), [("max_samples", 30), ("max_features", 3), ("max_decoded_bytes", 720)]
)
def test_exceeded_limit_error_names_setting(
    read_dataset, get_read_error, frame, form, limit, required
):
    assert f"LOOMSC_{limit.upper()}" in get_read_error(form(frame), limits={limit: required - 1})
    margin = 2000 if limit == "max_decoded_bytes" else 0  # Parquet has headers to unpack too.
    assert len(read_dataset(form(frame), limits={limit: required + margin}).samples) == 30


def test_large_json_is_rejected_before_loading(get_read_error, frame):
    assert "MAX_LOADED_BYTES" in get_read_error(frame.to_json(), limits={"max_loaded_bytes": 1000})


def test_default_limits_admit_two_million_images():
    limits = Limits()
    assert limits.max_samples >= 2_000_000 and limits.max_decoded_bytes >= 2_000_000 * 784 * 4
