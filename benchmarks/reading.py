"""Reading time and memory at two input sizes, against pyarrow and a file copy."""

import shutil
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.common import print_header, print_row, time_call, track_extra_memory
from benchmarks.inputs import make_mixed_table
from loomsc_core.readers import read

ROWS, COLUMNS = 70_000, 784
MIXED_ROWS = 1_000_000

type Reader = Callable[[Path, Path], object]  # Takes a file and an empty directory.


def write_inputs(directory: Path, n_rows: int) -> dict[str, Path]:
    rng = np.random.default_rng(0)
    shape = (n_rows, COLUMNS)
    pixels = rng.integers(0, 256, shape, np.uint8) * (rng.random(shape, np.float32) < 0.3)
    floats = rng.standard_normal(shape, np.float32)
    paths = {
        name: directory / f"{n_rows}-{name}" for name in ("pixels.csv", "floats.csv", "floats.npy")
    }
    for name, array in (("pixels.csv", pixels), ("floats.csv", floats)):
        columns = {f"v{index}": column for index, column in enumerate(array.T.copy())}
        pyarrow.csv.write_csv(pa.table(columns), paths[name])
    np.save(paths["floats.npy"], floats)
    paths["mixed.csv"] = directory / f"{n_rows}-mixed.csv"
    pyarrow.csv.write_csv(make_mixed_table(MIXED_ROWS * n_rows // ROWS)[0], paths["mixed.csv"])
    return paths


def read_and_store(path: Path, directory: Path) -> None:
    read(path, folder=directory).save(directory)


def read_with_pyarrow(path: Path, _: Path) -> None:
    pyarrow.csv.read_csv(path)


def measure_seconds(reader: Reader, path: Path) -> float:
    with TemporaryDirectory(dir=path.parent) as directory:
        return time_call(reader, path, Path(directory))[1]


def measure_peak_memory(path: Path) -> float:
    with track_extra_memory() as peak:
        measure_seconds(read_and_store, path)
    return peak[0]


def measure_megabytes(path: Path) -> int:
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        return round(1000 * executor.submit(measure_peak_memory, path).result())


def benchmark_reading(arguments: Namespace) -> None:
    print_header(
        "File", "LoomSC s", "Peer s", "Ratio", "10% of the rows s", "Extra MB", "10% of the rows MB"
    )
    with TemporaryDirectory() as directory:
        large, small = (write_inputs(Path(directory), rows) for rows in (ROWS, ROWS // 10))
        for name, path in large.items():
            peer = shutil.copy if name.endswith(".npy") else read_with_pyarrow
            runs = [(read_and_store, path), (peer, path), (read_and_store, small[name])]
            loomsc_seconds, peer_seconds, small_seconds = np.median(
                [[measure_seconds(*run) for run in runs] for _ in range(arguments.repeats)], 0
            )
            times = (
                f"{loomsc_seconds:.3f}",
                f"{peer_seconds:.3f}",
                loomsc_seconds / peer_seconds,
                f"{small_seconds:.3f}",
            )
            print_row(name, *times, measure_megabytes(path), measure_megabytes(small[name]))
