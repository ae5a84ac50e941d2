"""Options and output of `loomsc predict`."""

import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

from app.cli import paths
from app.cli.options import (
    DEFAULT_URL,
    ApiKey,
    AsJson,
    Details,
    LabelOutput,
    Url,
    add_model_options,
    reject_empty,
    select_fields,
)
from app.cli.terminal import Printer, show_progress
from loomsc_core.errors import InputError
from loomsc_core.readers import ReadOptions

if TYPE_CHECKING:
    from app.cli.predict.backends import PredictedLabels


@add_model_options(ReadOptions)
def predict_labels(
    source_name: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A file or a directory.", callback=reject_empty)
    ],
    model: Annotated[Path | None, typer.Option(help="A model file. It needs no server.")] = None,
    job: Annotated[str | None, typer.Option(help="The id of a job on the server.")] = None,
    output: LabelOutput = None,
    details: Details = False,
    as_json: AsJson = False,
    device: Annotated[str, typer.Option(help="Where --model runs: auto, cpu or cuda.")] = "auto",
    url: Url = DEFAULT_URL,
    api_key: ApiKey = None,
    **fields: str | None,
) -> None:
    """Label new samples with a model file or a job, and report their drift."""
    from app.cli.predict import backends
    from app.results.label_formats import FORMATS

    if bool(model) == bool(job):
        raise InputError("invalid_input", "Give either --model FILE or --job ID.")
    source, options = Path(source_name), ReadOptions.parse(select_fields(fields, ReadOptions))
    label_format = paths.infer_label_format(output)
    paths.validate_paths([source, model] if model else [source], [paths.to_file_path(output)])
    with TemporaryDirectory(prefix="loomsc-") as name:
        with show_progress() as on_progress:
            on_progress("predicting", 0)
            if model:
                result = backends.predict_locally(source, options, Path(name), model, device)
            else:
                assert job
                result = backends.predict_remotely(source, options, Path(name), job, url, api_key)
        if output:
            _, write = FORMATS[label_format]
            rows = replace(result.rows, cluster_names=result.names if details else None)
            paths.write_labels(output, write(rows))
        printer = paths.make_summary_printer(output)
        if as_json:
            printer.print_json(json.loads(FORMATS["json"][1](result.rows)))
            return
    _print_summary(printer, source, result)
    printer.print_line("Labels:", str(output or "not saved; add -o labels.csv"))


def _print_summary(printer: Printer, source: Path, result: "PredictedLabels") -> None:
    drift, row_count = result.drift, len(result.rows.labels)
    printer.print_line(
        f"{row_count:,} sample{'s' * (row_count > 1)}", f"in {source.absolute().name}"
    )
    counts = dict(zip(*np.unique(result.rows.labels, return_counts=True), strict=True))
    shares = {x.label: f"{x.training_share:.1%}" for x in drift.clusters} if drift else {}
    rows = (
        (x, f"{counts.get(x, 0):,}", f"{counts.get(x, 0) / row_count:.1%}", shares.get(x), name)
        for x, name in sorted(result.names.items())
        if x >= 0 or x in counts
    )
    printer.print_table((">Cluster", ">Size", ">Share", ">In training", "Name"), rows)
    if drift:
        outliers = (
            "" if drift.outlier_share is None else f"; {drift.outlier_share:.1%} are outliers"
        )
        printer.print_line("Drift:", (", ".join(drift.reasons) or "none") + outliers)
    printer.print_warnings(result.warnings)
