"""The commands that download a job's result as a file."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli import paths
from app.cli.options import DEFAULT_URL, ApiKey, AsJson, JobId, Url
from app.cli.terminal import Printer
from app.client import Client

Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]


def save_export(
    job: JobId,
    output: Output,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """Download the source table with the result's columns, as .csv or .parquet."""
    export_format = paths.infer_format(output, paths.EXPORT_FORMATS)
    paths.validate_paths([], [output])
    with Client(url, api_key=api_key) as client:
        client.save_export(job, output, export_format)
    _print_path("Export:", output, as_json)


def save_report(
    job: JobId,
    output: Output,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
) -> None:
    """Download the report, one HTML file that needs no network."""
    paths.validate_paths([], [output])
    with Client(url, api_key=api_key) as client:
        client.save_report(job, output)
    _print_path("Report:", output, as_json)


def _print_path(title: str, path: Path, as_json: bool) -> None:
    if as_json:
        Printer().print_json({"path": str(path)})
    else:
        Printer().print_line(title, str(path))
