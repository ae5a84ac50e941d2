"""The state of one read: its options, limit checks, scratch files and results so far."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from loomsc_core.errors import InputError
from loomsc_core.readers.messages import format_list
from loomsc_core.readers.schema import Layout, Limits, Missing, Reading, ReadOptions
from loomsc_core.report import Notice
from loomsc_core.samples import Array

_RATIO_EXEMPT_BYTES = 2**28  # max_compression_ratio applies only above this size.


def is_disabled(option: str | None) -> bool:
    """Whether `id_column` or `label_column` has the value `none`."""
    return option is not None and option.lower() == "none"


@dataclass
class ReadContext:
    """The mutable state that every stage of a read receives."""

    path: Path  # The current content: the input file, or the file extracted from it.
    file_size: int  # Of the input file, before decompression.
    filename: str
    scratch_directory: Path
    options: ReadOptions
    limits: Limits
    reference_layout: Layout | None
    reading: Reading = field(default_factory=lambda: Reading(format="text"))
    warnings: list[Notice] = field(default_factory=list)
    filled_indices: Array | None = None
    empty_rows: set[int] = field(default_factory=set)  # Numbers of rows whose cells are all empty.
    footer_rows: list[tuple[int, list[object]]] = field(default_factory=list)

    def get_option(self, name: str) -> Any:
        """Return the option `name` if it is set, else its value in the reference layout."""
        return getattr(self.options, name) or self.get_reference(name)

    def get_missing_policy(self) -> Missing:
        """Return the `missing` option. A layout lacks it if it predates the default `auto`."""
        policy: Missing | None = self.get_option("missing")
        return policy or ("error" if self.reference_layout else "auto")

    def get_reference(self, name: str) -> Any:
        """Return the field `name` of the reference layout, or None without one."""
        return getattr(self.reference_layout, name, None)

    def override_option(self, name: str, value: object) -> None:
        self.options = self.options.model_copy(update={name: value})

    def warn(self, code: str, message: str, items: Iterable[str] | None = None) -> None:
        """Add a warning. `items` replace `{}` in `message`; if it is empty, nothing is added."""
        if items is not None:
            if not (descriptions := list(items)):
                return
            message = message.replace("{}", format_list(descriptions))
        self.warnings.append(Notice(code=code, message=message))

    def add_empty_rows(self, row_numbers: Iterable[int]) -> None:
        self.empty_rows.update(row_numbers)
        self.limits.enforce("max_samples", len(self.empty_rows), "empty rows")

    def create_scratch_path(self) -> Path:
        return self.scratch_directory / uuid4().hex

    def extract_stream(self, stream: IO[bytes], compressed_file: IO[bytes] | None = None) -> Path:
        """Copy a stream to a scratch file within the limits, and return its path.

        With `compressed_file`, the compression ratio is checked against the bytes consumed so far.
        """
        target = self.create_scratch_path()
        with target.open("wb") as file:
            while block := stream.read(2**20):
                self.check_decoded_size(file.tell() + len(block))
                if compressed_file:
                    self.check_compression_ratio(file.tell(), compressed_file.tell())
                file.write(block)
        return target

    def check_compression_ratio(self, n_bytes: int, n_compressed: int | None = None) -> None:
        if n_bytes > _RATIO_EXEMPT_BYTES:
            ratio = n_bytes // (n_compressed or self.file_size)
            self.limits.enforce("max_compression_ratio", ratio, "times its own size in packed data")

    def check_decoded_size(self, n_bytes: int) -> None:
        self.limits.enforce("max_decoded_bytes", n_bytes, "bytes once decoded")
        self.check_compression_ratio(n_bytes)

    def check_memory_limit(self, n_bytes: int) -> None:
        self.limits.enforce("max_loaded_bytes", n_bytes, "bytes to be held in memory")

    def check_loaded_size(self, n_bytes: int) -> None:
        """Check data that is both decompressed and held in memory."""
        self.check_memory_limit(n_bytes)
        self.check_decoded_size(n_bytes)

    def check_member_count(self, n_members: int) -> None:
        self.limits.enforce("max_archive_members", n_members, "members")

    def check_shape(self, shape: Sequence[int], itemsize: int = 0) -> None:
        self.limits.enforce("max_samples", shape[0], "samples")
        self.limits.enforce("max_features", prod(shape[1:]), "values in a sample")
        self.limits.enforce("max_decoded_bytes", prod(shape) * itemsize, "bytes once decoded")

    def reject_options(self, *names: str, reason: str) -> None:
        for name in names:
            if getattr(self.options, name) is not None:
                raise InputError("invalid_option", f"{name} does not apply: {reason}.", name)
