"""Prometheus metrics. Task metrics come from the database, so they cover every process."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from app.context import Context
from app.db.models import ACTIVE_STATUSES, MetricCounter, Queue, Task
from app.errors import OUTAGE_ERRORS, STATUS_BY_CODE
from app.tasks import workers
from app.tasks.counters import BUCKET_SECONDS

# By `MetricCounter.metric`: the exported name, the label name and the help text.
_COUNTERS = {
    "succeeded": ("succeeded", "kind", "Jobs, datasets and predictions that succeeded."),
    "failed": ("failed", "kind", "Jobs, datasets and predictions that failed."),
    "cancelled": ("cancelled", "kind", "Jobs that were cancelled."),
    "failure": ("failures", "code", "Failures by their error code."),
    "restart": ("restarts", "kind", "Tasks queued again because their worker was lost."),
}
_HISTOGRAMS = {
    "wait": ("wait_seconds", "kind", "From acceptance to the first start."),
    "run": ("run_seconds", "kind", "From the first start to the end."),
    "stage": ("stage_seconds", "stage", "Each stage of the jobs that succeeded."),
}
# Exported at 0 before their first event, which Prometheus's increase() would otherwise miss.
_INITIAL_LABEL_VALUES = {
    "kind": ("dataset", "job", "prediction"),
    "code": tuple(STATUS_BY_CODE),  # The core's input error codes are not enumerable.
    "stage": (),  # Depends on the job's parameters.
}
_GAUGES = {
    "queued": ("queue_depth", "Tasks that wait for a worker."),
    "running": ("running", "Tasks that are running."),
    "workers": ("workers", "Worker processes that are alive."),
}


class Metrics(Collector):
    """The registry of one API process, and the collector of the database's metrics."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self.request_seconds = Histogram(
            "loomsc_http_request_seconds",
            "Time to the start of the response, in this API process.",
            ["route", "status"],
            registry=self.registry,
        )

    def collect(self) -> Iterator[Metric]:
        """Yield the task metrics, or only `loomsc_database_up` during an outage."""
        try:
            families = [*self._collect_gauges(), *self._collect_counters()]
        except OUTAGE_ERRORS:
            families = []
        yield GaugeMetricFamily("loomsc_database_up", "1 if it is reachable.", int(bool(families)))
        yield from families

    def _collect_gauges(self) -> Iterator[Metric]:
        is_active = Task.status.in_(ACTIVE_STATUSES)
        active = select(Task.status, Task.queue, func.count()).where(is_active)
        with self._context.database.transaction() as session:
            rows = session.execute(active.group_by(Task.status, Task.queue))
            counts: dict[tuple[str, str], int] = {(status, queue): n for status, queue, n in rows}
            alive = workers.count_alive(self._context, session)
        counts |= {("workers", queue): n for queue, n in alive.items()}
        for key, (name, description) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"loomsc_{name}", description, labels=["queue"])
            for queue in get_args(Queue):
                gauge.add_metric([queue], counts.get((key, queue), 0))
            yield gauge

    def _collect_counters(self) -> Iterator[Metric]:
        rows_by_metric: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for key, (_, label, _) in (_COUNTERS | _HISTOGRAMS).items():
            rows_by_metric[key].update({value: [] for value in _INITIAL_LABEL_VALUES[label]})
        for row in self._context.database.fetch_all(select(MetricCounter)):
            rows_by_metric[row.metric][row.label].append(row)
        for key, (name, label, description) in _COUNTERS.items():
            counter = CounterMetricFamily(f"loomsc_{name}", description, labels=[label])
            for value, rows in rows_by_metric[key].items():
                counter.add_metric([value], sum(row.count for row in rows))
            yield counter
        bounds = [*(str(float(bound)) for bound in BUCKET_SECONDS), "+Inf"]
        for key, (name, label, description) in _HISTOGRAMS.items():
            histogram = HistogramMetricFamily(f"loomsc_{name}", description, labels=[label])
            for value, rows in rows_by_metric[key].items():
                counts = {row.bucket: row.count for row in rows}
                totals = accumulate(counts.get(bucket, 0) for bucket in range(len(bounds)))
                buckets = list(zip(bounds, totals, strict=True))
                histogram.add_metric([value], buckets, sum(row.seconds for row in rows))
            yield histogram
