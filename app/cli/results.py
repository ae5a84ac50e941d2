"""The commands that explain and explore the result of a job."""

from itertools import islice
from typing import Annotated, Any

import typer

from app.cli.options import DEFAULT_URL, ApiKey, AsJson, JobId, Label, Limit, Url
from app.cli.summaries import print_cluster_table
from app.cli.terminal import Printer
from app.client import Client
from app.client.results import MAX_PAGE_SIZE
from app.client.views import SampleOrder

_MAX_VALUES_LENGTH = 200  # Of a row in a list; `loomsc sample` shows all values.
_MAX_LISTED_FEATURES = 5


def list_clusters(
    job: JobId, as_json: AsJson = False, url: Url = DEFAULT_URL, api_key: ApiKey = None
) -> None:
    """Show each cluster's name, size, rule, top features and typical members."""
    with Client(url, api_key=api_key) as client:
        result, summary = client.describe_clusters(job), client.job(job).summary
    printer = Printer()
    if as_json:
        printer.print_json(result)
        return
    assert summary
    print_cluster_table(printer, result.clusters, summary.n_samples)
    for cluster in result.clusters:
        stability = "" if cluster.stability is None else f"(stability {cluster.stability:.2f})"
        printer.print_line(f"{cluster.label}: {cluster.name}", stability)
        for feature in cluster.top_features[:_MAX_LISTED_FEATURES]:
            printer.print_line(" ", feature.description)
        printer.print_line(" ", f"Typical: {', '.join(map(str, cluster.exemplar_ids))}")
    printer.print_warnings(result.warnings)


def rename_cluster(
    job: JobId,
    label: Label,
    name: Annotated[str, typer.Argument(metavar="NAME", help="'' restores the generated name.")],
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """Name a cluster. Exports, reports and jobs that use this one as a reference get the name."""
    with Client(url, api_key=api_key) as client:
        cluster = client.rename_cluster(job, label, name)
    if as_json:
        Printer().print_json(cluster)
        return
    Printer().print_line(f"Cluster {label}:", cluster.name)


def list_samples(
    job: JobId,
    cluster: Annotated[int | None, typer.Option(help="Only this cluster; -1 for outliers.")] = None,
    id: Annotated[str | None, typer.Option(help="Only the samples with this id.")] = None,
    sort: Annotated[SampleOrder, typer.Option(help="A leading minus descends.")] = "index",
    limit: Limit = 20,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """List a job's samples with their values."""
    page_size = min(limit or MAX_PAGE_SIZE, MAX_PAGE_SIZE)
    with Client(url, api_key=api_key) as client:
        matches = client.iterate_samples(
            job, cluster=cluster, id=id, sort=sort, page_size=page_size
        )
        samples = list(islice(matches, limit or None))
    if as_json:
        Printer().print_json(samples)
        return
    rows = (
        (
            sample.index,
            sample.id,
            sample.label,
            _format_score(sample.confidence),
            _format_score(sample.outlier_score),
            _format_values(sample.values) if sample.values else None,
        )
        for sample in samples
    )
    headings = (">Index", "Id", ">Cluster", ">Confidence", ">Outlier", "Values")
    Printer().print_table(headings, rows)


def show_sample(
    job: JobId,
    index: Annotated[int, typer.Argument(metavar="INDEX", help="As `loomsc samples` lists it.")],
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """Show a sample's values, its second-best cluster, and the evidence for each."""
    with Client(url, api_key=api_key) as client:
        sample = client.get_sample(job, index)
    printer = Printer()
    if as_json:
        printer.print_json(sample)
        return
    printer.print_line("Id:", str(sample.id))
    printer.print_line("Confidence:", f"{sample.confidence:.2f}")
    if score := _format_score(sample.outlier_score):
        printer.print_line("Outlier score:", score)
    for side, title, name in (
        ("own", f"Cluster {sample.label}:", sample.cluster_name),
        ("second", f"Second best, cluster {sample.second_label}:", sample.second_cluster_name),
    ):
        if name:
            printer.print_line(title, name)
        for evidence in sample.evidence:
            if evidence.favors == side:
                printer.print_line(" ", evidence.description)
    if sample.values:
        printer.print_table(("Column", "Value"), sample.values.items())
    printer.print_warnings(sample.warnings)


def show_hierarchy(
    job: JobId, as_json: AsJson = False, url: Url = DEFAULT_URL, api_key: ApiKey = None
) -> None:
    """Show the best numbers of clusters for `loomsc recut`. --json adds the merge tree."""
    with Client(url, api_key=api_key) as client:
        hierarchy = client.get_hierarchy(job)
    printer = Printer()
    if as_json:
        printer.print_json(hierarchy)
        return
    rows = ((level.n_clusters, _format_score(level.score)) for level in hierarchy.levels)
    printer.print_table((">Clusters", ">Score"), rows)
    printer.print_line("A recut takes:", f"-k 1 to {len(hierarchy.leaf_sizes)}")


def compare_jobs(
    job: JobId,
    other: Annotated[str, typer.Argument(metavar="OTHER", help="The other job's id.")],
    limit: Limit = 20,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """Show the agreement of two jobs, their contingency table and the rows that moved."""
    with Client(url, api_key=api_key) as client:
        result = client.compare_jobs(job, other, min(limit or MAX_PAGE_SIZE, MAX_PAGE_SIZE))
        if len(result.moved) < (count := min(limit or result.moved_count, result.moved_count)):
            result.moved = list(islice(client.iterate_moved_rows(job, other), count))
    printer, table = Printer(), result.contingency
    if as_json:
        printer.print_json(result)
        return
    ari = "undefined" if result.ari is None else f"{result.ari:.3f}"
    method = result.matched_by.replace("_", " ")
    printer.print_line(f"ARI {ari}", f"on {result.common_count:,} rows matched by {method}")
    left_out = f"{result.unmatched_count:,} of JOB, {result.other_unmatched_count:,} of OTHER"
    printer.print_line("Left out:", left_out)
    rows = ((label, *counts) for label, counts in zip(table.row_labels, table.counts, strict=True))
    printer.print_table((">JOB \\ OTHER", *(f">{label}" for label in table.column_labels)), rows)
    printer.print_line("Moved:", f"{result.moved_count:,}")
    if result.moved:
        moved = ((row.id, row.label, row.other_label) for row in result.moved)
        printer.print_table(("Id", ">JOB", ">OTHER"), moved)


def _format_score(score: float | None) -> str | None:
    return None if score is None else f"{score:.2f}"


def _format_values(values: dict[str, Any]) -> str:
    text = ", ".join(f"{name}={'' if x is None else x}" for name, x in values.items())
    return text if len(text) <= _MAX_VALUES_LENGTH else f"{text[: _MAX_VALUES_LENGTH - 1]}…"
