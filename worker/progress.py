"""The progress of a running task, written by its handler and read by the lease thread."""

import time
from collections import deque
from typing import Any

from app.db.models import JsonObject

_RATE_WINDOW_SECONDS = 30


class Progress:
    """The stage, completed fraction and unsent training points of one attempt.

    It needs no lock: each shared value is replaced or enqueued atomically.
    """

    def __init__(self, fraction: float) -> None:
        self.updated_at = time.monotonic()
        self._latest = self._reported = ("starting", fraction)
        self._points: deque[tuple[str, int, JsonObject]] = deque()
        self._history: deque[tuple[float, float]] = deque()

    def advance(self, stage: str, fraction: float = 0.0) -> None:
        """Set the stage and fraction. The fraction never decreases, even across attempts."""
        self._latest = (stage, max(self._latest[1], min(fraction, 0.99)))
        self.updated_at = time.monotonic()

    def add_point(self, series: str, epoch: int, value: JsonObject) -> None:
        """Enqueue one epoch's `value` in the training series `series`."""
        self._points.append((series, epoch, value))
        self.updated_at = time.monotonic()

    def drain_updates(self) -> dict[str, Any]:
        """Return the changes since the previous call, as arguments for `Lease.renew`."""
        points = [self._points.popleft() for _ in range(len(self._points))]
        stage, fraction = latest = self._latest
        if latest == self._reported and not points:
            return {}
        self._reported = latest
        state = {"stage": stage, "progress": round(fraction, 4)}
        return state | {"eta_seconds": self._estimate_remaining_seconds(fraction), "points": points}

    def _estimate_remaining_seconds(self, fraction: float) -> float | None:
        """Extrapolate from the recent rate only, because stages differ in speed."""
        now = time.monotonic()
        self._history.append((now, fraction))
        while len(self._history) > 2 and now - self._history[0][0] > _RATE_WINDOW_SECONDS:
            self._history.popleft()
        start_time, start_fraction = self._history[0]
        if fraction <= start_fraction:
            return None
        return round((1 - fraction) * (now - start_time) / (fraction - start_fraction), 1)
