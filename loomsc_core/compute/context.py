"""The mutable state of one fit: device, random streams, progress and log."""

import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from loomsc_core.compute.devices import get_chunk_size
from loomsc_core.monitor import Monitor
from loomsc_core.report import Epoch, Notice, Snapshot
from loomsc_core.samples import Array


@dataclass
class FitLog:
    """What a fit records for its diagnostics."""

    warnings: list[Notice] = field(default_factory=list)
    timings: dict[str, float] = field(default_factory=dict)
    convergence: list[Epoch] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    sampled: dict[str, int] = field(default_factory=dict)


class FitContext:
    """The only mutable argument of a stage."""

    def __init__(self, device: torch.device, seed: int = 0, monitor: Monitor | None = None) -> None:
        self.device, self.seed, self.monitor = device, seed, monitor or Monitor()
        self.log = FitLog()
        self.started_at = time.monotonic()
        self._stage, self._progress, self._span = "starting", 0.0, (0.0, 0.0)

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self.started_at

    def create_rng(self, label: str) -> np.random.Generator:
        """Create an independent random stream, so that a step repeats whatever preceded it.

        Parameters
        ----------
        label : str
            Seeds the stream through its CRC; changing a label changes results.

        Returns
        -------
        np.random.Generator
            A generator at the start of the stream.
        """
        return np.random.default_rng([self.seed, zlib.crc32(label.encode())])

    def draw_normal(self, label: str, *shape: int) -> Tensor:
        """Draw standard normal float32 values from the start of the stream `label`."""
        return self.to_tensor(self.create_rng(label).standard_normal(shape, dtype=np.float32))

    def to_tensor(self, array: Array) -> Tensor:
        """Return `array` as a tensor on the fit's device."""
        return torch.as_tensor(array, device=self.device)

    def warn(self, code: str, message: str) -> None:
        """Record a warning, once per `code`."""
        if all(notice.code != code for notice in self.log.warnings):
            self.log.warnings.append(Notice(code=code, message=message))

    @contextmanager
    def enter_stage(self, name: str, fraction: float) -> Iterator[None]:
        """Time a stage that takes about `fraction` of the remaining time."""
        self._stage = name
        self._span = (self._progress, fraction * (1 - self._progress))
        self.report_progress()
        started_at = time.perf_counter()
        yield
        self.log.timings[name] = self.log.timings.get(name, 0) + time.perf_counter() - started_at
        self.report_progress(1)

    def report_progress(self, fraction: float = 0) -> None:
        """Report the completed `fraction` of the stage. A monitor may raise to stop the fit."""
        start, span_length = self._span
        self._progress = max(self._progress, start + span_length * fraction)
        self.monitor.progress(self._stage, self._progress)

    def iterate_chunks(
        self, n_rows: int, row_size: int, *, tracks_progress: bool = False
    ) -> Iterator[slice]:
        """Split rows into chunks that suit the device.

        Parameters
        ----------
        n_rows : int
            Number of rows.
        row_size : int
            Elements of working memory per row.
        tracks_progress : bool
            Whether this loop measures the stage's progress.

        Returns
        -------
        Iterator[slice]
            Consecutive row ranges.
        """
        chunk_size = get_chunk_size(row_size, self.device)
        for start in range(0, n_rows, chunk_size):
            self.report_progress(start / n_rows if tracks_progress else 0)
            yield slice(start, min(start + chunk_size, n_rows))

    def map_chunks(
        self,
        n_rows: int,
        row_size: int,
        function: Callable[[slice], Sequence[Tensor]],
        *,
        tracks_progress: bool = False,
    ) -> list[Tensor]:
        """Apply a function to each chunk of rows, and concatenate each of its outputs.

        Outputs are allocated once: small results between large temporaries fragment the heap.

        Parameters
        ----------
        n_rows : int
            Number of rows.
        row_size : int
            Elements of working memory per row.
        function : Callable[[slice], Sequence[Tensor]]
            Maps a row range to tensors with one row per row.
        tracks_progress : bool
            Whether this loop measures the stage's progress.

        Returns
        -------
        list[Tensor]
            Each output, with `n_rows` rows.
        """
        results: list[Tensor] = []
        for chunk in self.iterate_chunks(n_rows, row_size, tracks_progress=tracks_progress):
            parts = function(chunk)
            results = results or [part.new_empty((n_rows, *part.shape[1:])) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[chunk] = part
        return results
