"""Checking input and output paths before the work, and writing labels after it."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import typer

from app.cli.terminal import Printer, escape_text
from loomsc_core.errors import InputError

STDOUT = Path("-")
LABEL_FORMATS = ("json", "csv", "npy", "parquet")
EXPORT_FORMATS: tuple[Literal["csv", "parquet"], ...] = ("csv", "parquet")


def infer_format[T: str](output: Path, formats: tuple[T, ...]) -> T:
    """Return the one of `formats` that the suffix of `output` names."""
    for name in formats:
        if output.suffix.lower() == f".{name}":
            return name
    suffixes = ", ".join(f".{name}" for name in formats)
    raise InputError("invalid_output", f"{output} must end in one of {suffixes}.")


def infer_label_format(output: Path | None) -> str:
    """Return the format of the labels that are written to `output`."""
    path = to_file_path(output)
    return infer_format(path, LABEL_FORMATS) if path else "csv"


def validate_paths(sources: Iterable[Path], targets: Iterable[Path | None]) -> None:
    """Check that `sources` can be read and `targets` written, without modifying any file."""
    used_paths = []
    for source in sources:
        if source.exists() and not (source.is_file() or source.is_dir()):
            message = f"{source} is not a file or a directory. Save a stream as a file first."
            raise InputError("invalid_input", message)
        if not source.is_dir():
            source.open("rb").close()
        used_paths.append(source.resolve())
    for target in filter(None, targets):
        if target == STDOUT:
            raise InputError("invalid_output", "Only labels go to standard output. Name a file.")
        if target.resolve() in used_paths:
            raise InputError("invalid_output", f"{target} is named twice and would be overwritten.")
        if any(target.resolve().is_relative_to(path) for path in used_paths):
            message = f"{target} is inside the input directory, and would be read as data."
            raise InputError("invalid_output", message)
        used_paths.append(target.resolve())
        is_new = not os.path.lexists(target)
        target.open("ab").close()
        if is_new:
            target.unlink()


def to_file_path(output: Path | None) -> Path | None:
    """Return `output` unless it is standard output."""
    return None if output == STDOUT else output


def write_labels(output: Path, content: bytes) -> None:
    """Write encoded labels to a file or to standard output."""
    if output != STDOUT:
        output.write_bytes(content)
    elif sys.stdout.isatty():
        typer.echo("\n".join(map(escape_text, content.decode().split("\n"))), nl=False)
    else:
        typer.echo(content, nl=False)


def make_summary_printer(output: Path | None) -> Printer:
    """Return a printer for standard output, or for standard error if the labels go there."""
    return Printer(sys.stderr if output == STDOUT else sys.stdout)
