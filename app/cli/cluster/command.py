"""Options and control flow of `loomsc cluster`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from app.cli import paths
from app.cli.cluster.schemas import ClusterRequest, ClusterResult
from app.cli.options import (
    ApiKey,
    AsJson,
    Details,
    JobName,
    JobTags,
    LabelOutput,
    OptionalUrl,
    WebhookUrl,
    add_model_options,
    reject_empty,
    select_fields,
)
from app.cli.summaries import print_fit_summary
from app.cli.terminal import show_progress
from loomsc_core.errors import InputError
from loomsc_core.params import Params
from loomsc_core.readers import ReadOptions

_SOURCE_HELP = "A file or a directory. With --url, also an s3:// or file:// URL to import."
_REFERENCE_HELP = "Keep the cluster numbers and names of this model file; with --url, of this job."


@add_model_options(Params, ReadOptions)
def cluster_source(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help=_SOURCE_HELP, callback=reject_empty)
    ],
    output: LabelOutput = None,
    details: Details = False,
    model: Annotated[
        Path | None, typer.Option(help="Save the model, as the file that LoomSC.load opens.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(help="Write the table with the result's columns: .csv, .parquet.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Write the report, one HTML file.")] = None,
    reference: Annotated[str | None, typer.Option(help=_REFERENCE_HELP)] = None,
    as_json: AsJson = False,
    url: OptionalUrl = None,
    api_key: ApiKey = None,
    name: JobName = None,
    tags: JobTags = None,
    webhook_url: WebhookUrl = None,
    **fields: str | None,
) -> None:
    """Cluster a file or a directory, in this process or through a server."""
    request = ClusterRequest(
        source=source,
        params=Params.parse(select_fields(fields, Params)),
        options=ReadOptions.parse(select_fields(fields, ReadOptions)),
        reference=reference,
        name=name,
        tags=tags,
        webhook_url=webhook_url,
    )
    label_format, label_path = paths.infer_label_format(output), paths.to_file_path(output)
    if export:
        paths.infer_format(export, paths.EXPORT_FORMATS)
    if url is None:
        _validate_local_request(request)
        # --model may replace the reference, as in a weekly run.
        paths.validate_paths([Path(reference)] if reference else [], [label_path, export, report])
    sources = [] if request.is_import else [Path(source)]
    paths.validate_paths(sources, [label_path, model, export, report])
    with ExitStack() as resources:
        result = _run_fit(request, resources, url, api_key)
        if output:
            paths.write_labels(output, result.encode_labels(label_format, details))
        # The export is last, because it fails for a table that is too wide.
        files = {
            "Model:": (model, result.save_model),
            "Report:": (report, result.save_report),
            "Export:": (export, result.save_export),
        }
        for path, save_file in files.values():
            if path:
                save_file(path)
    printer = paths.make_summary_printer(output)
    if as_json:
        printer.print_json(result.fit)
        return
    print_fit_summary(printer, result.fit, f"in {request.filename}: {_describe_samples(result)}")
    if output or not export:
        printer.print_line("Labels:", str(output or "not saved; add -o labels.csv"))
    for title, (path, _) in files.items():
        if path:
            printer.print_line(title, str(path))


def _validate_local_request(request: ClusterRequest) -> None:
    remote_arguments = {
        "An import": request.is_import,
        "--tags": request.tags,
        "--webhook-url": request.webhook_url,
    }
    for argument, value in remote_arguments.items():
        if value:
            raise InputError("invalid_input", f"{argument} needs a server. Add --url.")


def _run_fit(
    request: ClusterRequest, resources: ExitStack, url: str | None, api_key: str | None
) -> ClusterResult:
    with show_progress() as on_progress:
        if url is None:
            from app.cli.cluster.local import cluster_locally

            return cluster_locally(request, on_progress, resources)
        from app.cli.cluster.remote import cluster_remotely
        from app.client import Client

        client = resources.enter_context(Client(url, api_key=api_key))
        return cluster_remotely(request, on_progress, client)


def _describe_samples(result: ClusterResult) -> str:
    shape, count = result.sample_shape, result.fit.summary.n_samples
    kind = "images" if len(shape) > 1 else "samples"
    return f"{count:,} {kind} of {'x'.join(map(str, shape))} value{'s' * (shape != (1,))}"
