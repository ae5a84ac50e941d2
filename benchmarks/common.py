"""Datasets, timers and table output that the benchmarks share."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from loomsc_core.samples import Array, Samples

PAPER_SETS = ("orl", "umist", "yaleb", "fashion5k", "coil100")
IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"

type LabeledDataset = tuple[Samples, Array, int]  # Samples, class labels and the class count.


def load_dataset(directory: Path, name: str, max_rows: int | None = None) -> LabeledDataset:
    """Load the arrays X and y from NAME.npz, keeping the first `max_rows` rows."""
    with np.load(directory / f"{name}.npz") as file:
        names, classes = np.unique(file["y"][:max_rows], return_inverse=True)
        return file["X"][:max_rows], classes, len(names)


def time_call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Call `function`, and return its result and the elapsed seconds."""
    start_time = time.perf_counter()
    return function(*arguments), time.perf_counter() - start_time


def measure_median_seconds(*functions: Callable[[], object], repeats: int = 3) -> list[float]:
    """Return each function's median time. Runs are interleaved, so load affects all equally."""
    seconds = [[time_call(function)[1] for function in functions] for _ in range(repeats)]
    return list(np.median(seconds, 0))


@contextmanager
def track_peaks(read_values: Callable[[], list[float]], interval: float) -> Iterator[list[float]]:
    """Yield the running maxima of `read_values`, which a thread calls every `interval` seconds."""

    def update_peaks() -> None:
        while not stop_event.wait(interval):
            peaks[:] = list(map(max, peaks, read_values()))

    peaks, stop_event = read_values(), threading.Event()
    sampler = threading.Thread(target=update_peaks, daemon=True)
    sampler.start()
    try:
        yield peaks
    finally:
        stop_event.set()
        sampler.join()


def read_memory_gb(process: psutil.Process) -> tuple[float, float]:
    """Return the resident set size, and its part that is not mapped from files."""
    memory = process.memory_info()
    return memory.rss / 1e9, (memory.rss - getattr(memory, "shared", 0)) / 1e9


@contextmanager
def track_extra_memory() -> Iterator[list[float]]:
    """Yield a list whose one item is the peak growth of this process's anonymous memory, in GB."""
    process = psutil.Process()
    baseline = read_memory_gb(process)[1]
    with track_peaks(lambda: [read_memory_gb(process)[1] - baseline], interval=0.002) as peaks:
        yield peaks


def print_header(*titles: str) -> None:
    """Start a Markdown table."""
    print()
    print_row(*titles)
    print("|" + "---|" * len(titles))


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table. NaN is an empty cell."""
    print("|", " | ".join(map(_format_cell, cells)), "|", flush=True)


def _format_cell(cell: object) -> str:
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else f"{cell:.2f}"
    return f"{cell:,}" if isinstance(cell, int | np.integer) else str(cell)
