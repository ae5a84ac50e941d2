"""The files inside an archive."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import PurePosixPath
from typing import IO

from loomsc_core.readers.tables.names import is_split_name

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".pbm", ".tif", ".tiff", ".bmp"}
IMAGE_SUFFIXES |= {".webp", ".gif"}
DATA_SUFFIXES = {".csv", ".tsv", ".txt", ".data", ".xlsx", ".parquet", ".json", ".jsonl", ".gz"}
DATA_SUFFIXES |= {".npy", ".npz", ".safetensors", ".h5", ".hdf5", ".mat", ".zip", ".tar"}
DATA_SUFFIXES |= {".h5ad", ".mtx", ".arff", ".vec", ".arrow", ".arrows", ".feather", ".ipc"}
DATA_SUFFIXES |= {".bz2", ".xz"}


@dataclass(eq=False)
class Member:
    """A file's path in an archive, and the function that opens it."""

    name: str
    open: Callable[[], IO[bytes]]
    raw_name: bytes | None = None  # Set where the archive does not declare the name's encoding.

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()


def get_directory_labels(names: list[str]) -> list[str] | None:
    """Return each file's directory at the deepest level that forms classes, if any."""
    paths = [[part for part in name.split("/")[:-1] if not is_split_name(part)] for name in names]
    levels = zip(*paths, strict=False)
    common_depth = sum(1 for _ in takewhile(lambda parts: len(set(parts)) == 1, levels))
    paths = [path[common_depth:] for path in paths]
    for level in range(1, max(map(len, paths)) + 1):
        labels = [path[-level] if len(path) >= level else "" for path in paths]
        if 1 < len(set(labels) - {""}) < len(labels):
            return [label and f"{label}/" for label in labels]  # "NA/" is not a missing value.
    return None
