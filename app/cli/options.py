"""The arguments and options that several commands share."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel

from loomsc_core.params import Params
from loomsc_core.readers import ReadOptions

DEFAULT_URL = "http://localhost:8000"
_SERVER_PANEL = "Server"
_PANELS: dict[type[BaseModel], str] = {Params: "Parameters", ReadOptions: "Reading the file"}
_SHORT_NAMES = {"n_clusters": ["-k"]}


def _make_server_option(description: str, *names: str, envvar: str | None = None) -> Any:
    return typer.Option(*names, help=description, envvar=envvar, rich_help_panel=_SERVER_PANEL)


def reject_empty(source: str) -> str:
    """Reject an unset shell variable, which as a path would be the working directory."""
    if not source:
        raise typer.BadParameter("it is empty.")
    return source


_URL_NAMES = ("--url", "--server")
Url = Annotated[str, _make_server_option("The server.", *_URL_NAMES, envvar="LOOMSC_URL")]
OptionalUrl = Annotated[
    str | None,
    _make_server_option(f"Run on a server, as in {DEFAULT_URL}.", *_URL_NAMES, envvar="LOOMSC_URL"),
]
ApiKey = Annotated[str | None, _make_server_option("The server's key.", envvar="LOOMSC_API_KEY")]
JobName = Annotated[str | None, _make_server_option("The job's name.")]
JobTags = Annotated[str | None, _make_server_option("The job's tags, comma-separated.")]
WebhookUrl = Annotated[str | None, _make_server_option("Receives a POST when the job ends.")]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="A job's id.")]
Label = Annotated[int, typer.Argument(metavar="LABEL", help="A cluster's number.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Limit = Annotated[int, typer.Option(min=0, help="The maximum number of rows; 0 for all.")]
LabelOutput = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        help="Write the labels as .csv, .json, .npy or .parquet; - is CSV on standard output.",
    ),
]
Details = Annotated[
    bool,
    typer.Option(
        "--details", help="Add cluster_name, second_label and outlier_score to CSV or Parquet."
    ),
]


def add_model_options[F: Callable[..., None]](*models: type[BaseModel]) -> Callable[[F], F]:
    """Replace `**fields` by one string option per field. The models validate the values."""

    def decorate(function: F) -> F:
        *parameters, _ = inspect.signature(function).parameters.values()
        parameters += [_make_parameter(x, name) for x in models for name in x.model_fields]
        function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return function

    return decorate


def select_fields(fields: Mapping[str, str | None], model: type[BaseModel]) -> dict[str, Any]:
    """Return the options of `model` that were given."""
    return {name: fields[name] for name in model.model_fields if fields[name] is not None}


def _make_parameter(model: type[BaseModel], name: str) -> inspect.Parameter:
    field = model.model_fields[name]
    default = "" if field.default is None else f" Default: {field.default}."
    option = typer.Option(
        None,
        f"--{name.replace('_', '-')}",
        *_SHORT_NAMES.get(name, []),
        help=f"{field.description}{default}",
        metavar="VALUE",
        show_default=False,
        rich_help_panel=_PANELS[model],
    )
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=option, annotation=str | None)
