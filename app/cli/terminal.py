"""Terminal output in which users' text stays text: no markup and no control characters."""

import json
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

import typer
from pydantic_core import to_jsonable_python
from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from loomsc_core.errors import LoomError
from loomsc_core.report import Notice

type ProgressCallback = Callable[[str, float], None]  # The stage and the completed fraction.

_JOINERS = "\u200c\u200d"  # Part of words in Persian and Indic scripts.
_REDIRECTED_WIDTH = 1_000_000  # In a file or a pipe, a row stays on one line.


class Printer:
    """Prints lines and tables to `stream`, by default standard output."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream or sys.stdout
        width = None if self._stream.isatty() else _REDIRECTED_WIDTH
        self._console = Console(file=self._stream, width=width)

    def print_line(self, title: str, text: str = "", style: str = "bold") -> None:
        """Print `title` in `style`, and then `text`."""
        parts = (escape_text(title), style), " " * bool(text), escape_text(text)
        self._console.print(Text.assemble(*parts), soft_wrap=True)

    def print_table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Print `rows`, without the columns that are all None.

        A heading that starts with `<` or `>` aligns its column that way and prevents wrapping.
        """
        rows, table = list(rows), Table(box=box.SIMPLE_HEAD)
        indices = [i for i in range(len(headings)) if any(row[i] is not None for row in rows)]
        for index in indices:
            heading = headings[index]
            table.add_column(
                _to_text(heading.removeprefix(">").removeprefix("<")),
                justify="right" if heading.startswith(">") else "left",
                no_wrap=heading.startswith(("<", ">")),
                overflow="fold",
            )
        for row in rows:
            table.add_row(*(_to_text(row[index]) for index in indices))
        self._console.print(table if indices else "No results.")

    def print_warnings(self, warnings: Iterable[Notice]) -> None:
        """Print each warning with its code."""
        for warning in warnings:
            self.print_line(f"Warning ({warning.code}):", warning.message, "bold yellow")

    def print_json(self, value: Any) -> None:
        """Print models as one line of JSON. It is ASCII, so it holds no control character."""
        print(json.dumps(to_jsonable_python(value, inf_nan_mode="null")), file=self._stream)


def escape_text(text: str) -> str:
    """Spell out the control characters of `text`, which a terminal would interpret."""
    return "".join(char if _is_printable(char) else repr(char)[1:-1] for char in text)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that updates a progress bar, if standard error is a terminal."""
    with progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description:<12}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    ) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda stage, fraction: bar.update(
            task, description=escape_text(stage), completed=fraction
        )


@contextmanager
def report_errors() -> Iterator[None]:
    """Print an expected error as one line on standard error, and exit with status 1."""
    try:
        yield
    except BrokenPipeError:  # As after `| head`; typer then exits quietly.
        raise
    except (LoomError, OSError, MemoryError) as error:
        print(f"loomsc: {escape_text(_describe_error(error))}", file=sys.stderr)
        raise typer.Exit(1) from None


def _describe_error(error: LoomError | OSError | MemoryError) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer samples, or a smaller --width."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, LoomError) and error.code == "unauthorized":
        return "The server needs a valid key. Give --api-key, or set LOOMSC_API_KEY."
    return str(error)


def _is_printable(char: str) -> bool:
    return char.isprintable() or char in _JOINERS or unicodedata.category(char) == "Zs"


def _to_text(value: object) -> Text:
    return Text("" if value is None else escape_text(str(value)))
