"""The summary of a finished fit, which is the same for local fits and for jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from app.cli.terminal import Printer
from loomsc_core.report import Notice, Summary

if TYPE_CHECKING:  # A local fit does not import the client, nor a remote one the results.
    from app.client import Cluster
    from app.results.schemas import ClusterView

type NamedCluster = Cluster | ClusterView

_MAX_TABLE_ROWS = 20
_METHOD_PARAMETERS = ("encoder", "affinity", "width", "device")


@dataclass(frozen=True, kw_only=True)
class FitSummary:
    """What `cluster`, `recut` and `split` print. `job_id` is None for a local fit."""

    job_id: str | None = None
    summary: Summary
    clusters: Sequence[NamedCluster]
    resolved: dict[str, Any]
    warnings: list[Notice]
    reference: Mapping[str, Any] | None = None  # As in a job.
    dashboard_url: str | None = None


def print_fit_summary(printer: Printer, fit: FitSummary, subject: str) -> None:
    """Print the largest clusters, the scores and the warnings. `subject` ends the first line."""
    summary = fit.summary
    printer.print_line(f"{summary.n_clusters} cluster{'s' * (summary.n_clusters > 1)}", subject)
    by_size = sorted(fit.clusters, key=lambda cluster: -cluster.size)
    shown = sorted(by_size[:_MAX_TABLE_ROWS], key=lambda cluster: cluster.label)
    print_cluster_table(printer, shown, summary.n_samples)
    if omitted := by_size[_MAX_TABLE_ROWS:]:
        sizes = f"{omitted[-1].size:,} to {omitted[0].size:,}"
        printer.print_line("Not shown:", f"{len(omitted)} more, of {sizes} samples")
    if outlier_count := summary.n_samples - sum(cluster.size for cluster in fit.clusters):
        printer.print_line("Outliers:", f"{outlier_count:,} with the label -1")
    if fit.reference:
        printer.print_line("Against the reference:", describe_reference(fit.reference))
    if scores := summary.scores:
        metrics = (f"{name.upper()} {value:.1%}" for name, value in scores)
        printer.print_line("Against the file's labels:", ", ".join(metrics))
    if runners_up := summary.candidates[1:]:
        candidates = (f"-k {other.n_clusters} (score {other.score:.2f})" for other in runners_up)
        printer.print_line("Runners-up:", ", ".join(candidates))
    method = (f"{name}={fit.resolved.get(name)}" for name in _METHOD_PARAMETERS)
    printer.print_line("Method:", " ".join(method))
    printer.print_warnings(fit.warnings)
    if fit.job_id and fit.dashboard_url:
        printer.print_line("Job:", fit.job_id)
        printer.print_line("Dashboard:", fit.dashboard_url)


def print_cluster_table(printer: Printer, clusters: Sequence[NamedCluster], n_samples: int) -> None:
    """Print each cluster's size, name and rule."""
    rows = (
        (x.label, f"{x.size:,}", f"{x.size / n_samples:.1%}", x.name, _describe_rule(x))
        for x in clusters
    )
    printer.print_table((">Cluster", ">Size", ">Share", "Name", "Rule (precision, recall)"), rows)


def describe_reference(reference: Mapping[str, Any]) -> str:
    """Return text such as `matched 0, 1; new 4; gone 2`."""
    labels = {x: reference[x] for x in ("matched", "shifted", "new", "gone")}
    return "; ".join(f"{key} {', '.join(map(str, x))}" for key, x in labels.items() if x)


def _describe_rule(cluster: NamedCluster) -> str | None:
    rule = cluster.rule
    return f"{rule.text} ({rule.precision:.0%}, {rule.recall:.0%})" if rule else None
