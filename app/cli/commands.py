"""The `loomsc` commands. Each imports its dependencies lazily, so that --help is fast."""

import atexit
import gc
import os
from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

import typer

cli = typer.Typer(
    help="Cluster high-dimensional data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Host = Annotated[str, typer.Option(help="Any address but loopback needs LOOMSC_API_KEYS.")]
Port = Annotated[int, typer.Option(min=1, max=65535)]
DataDir = Annotated[
    Path | None,
    typer.Option(help="The data directory.", show_default="LOOMSC_DATA_DIR, or ./loomsc-data"),
]
# Set by the supervisor on its child processes.
Supervised = Annotated[bool, typer.Option(hidden=True)]

# Their options derive from the core's models, which are slow to import.
_DEFERRED_COMMANDS = {
    "cluster": ("cluster.command:cluster_source", "Cluster a file or a directory."),
    "predict": ("predict.command:predict_labels", "Label new samples with a model file or a job."),
    "jobs": ("tasks:list_jobs", "List a server's jobs."),
    "job": ("tasks:show_job", "Show a job, or change its name and tags."),
    "datasets": ("tasks:list_datasets", "List a server's datasets."),
    "preview": ("tasks:show_preview", "Show a dataset's column types and first rows."),
    "clusters": ("results:list_clusters", "Show each cluster's name, rule and top features."),
    "rename": ("results:rename_cluster", "Name a cluster."),
    "samples": ("results:list_samples", "List a job's samples, or find one by id."),
    "sample": ("results:show_sample", "Show a sample, and why it is in its cluster."),
    "hierarchy": ("results:show_hierarchy", "Show the best numbers of clusters for a recut."),
    "recut": ("derivation:recut_job", "Make a job with another number of clusters."),
    "split": ("derivation:split_cluster", "Cluster the members of one cluster."),
    "compare": ("results:compare_jobs", "Compare the labels of two jobs."),
    "export": ("downloads:save_export", "Download the table with the result's columns."),
    "report": ("downloads:save_report", "Download the report as one HTML file."),
}
_LISTS = ("jobs", "datasets")  # They need no argument.


@cli.command()
def serve(host: Host = "127.0.0.1", port: Port = 8000, data_dir: DataDir = None) -> None:
    """Run the API and its workers. No other server is needed."""
    from app.cli.processes import start_all

    start_all(host=host, port=port, data_dir=data_dir)


@cli.command()
def api(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    data_dir: DataDir = None,
    supervised: Supervised = False,
) -> None:
    """Run the API alone."""
    from app.cli.processes import start_api

    start_api(host=host, port=port, data_dir=data_dir, supervised=supervised)


@cli.command()
def worker(
    queue: Annotated[
        Literal["all", "train", "light"],
        typer.Option(help="train runs jobs; light reads uploads and predicts."),
    ] = "all",
    data_dir: DataDir = None,
    supervised: Supervised = False,
) -> None:
    """Run workers alone."""
    from app.cli.processes import start_worker

    start_worker(queue=queue, data_dir=data_dir, supervised=supervised)


def _register_deferred(name: str, target: str, description: str) -> None:
    """Add a command whose options are parsed only once `target`, a module:function, is imported."""

    def run_command(context: typer.Context) -> None:
        # Garbage collection over torch's objects would take longer than a small fit.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        from app.cli.terminal import report_errors

        module, _, function = target.partition(":")
        command = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
        # Messages and the HTTP API spell names with underscores.
        settings = {"token_normalize_func": lambda token: token.replace("_", "-")}
        register = command.command(context_settings=settings, no_args_is_help=name not in _LISTS)
        register(report_errors()(getattr(import_module(f"app.cli.{module}"), function)))
        command(context.args, prog_name=context.command_path)

    settings = {
        "allow_extra_args": True,
        "allow_interspersed_args": False,
        "ignore_unknown_options": True,
    }
    register = cli.command(
        name,
        help=description,
        add_help_option=False,
        context_settings=settings,
        rich_help_panel="Clustering",
    )
    register(run_command)


for _name, (_target, _description) in _DEFERRED_COMMANDS.items():
    _register_deferred(_name, _target, _description)


def main() -> None:
    """Configure OpenMP and run the command line."""
    # Spin-waiting is many times slower when processes share a core. A short spin still covers the
    # gap between consecutive operations.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    cli(prog_name="loomsc")
