"""A directory as a tar archive that is produced while it is sent."""

import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from app.client.content import Content, FileSegment, Segment
from loomsc_core.readers.errors import make_no_samples_error


def encode_directory(root: Path) -> Content:
    """Return an archive that the server reads as the readers would read `root` itself.

    Hidden files and directories, which the readers ignore, are not sent. The headers have no
    times or owners, so the same files always give the same bytes.
    """
    sizes = dict(sorted(_list_files(root)))
    if not sizes:
        raise make_no_samples_error()

    def list_segments() -> Iterator[Segment]:
        for name, size in sizes.items():
            header = tarfile.TarInfo(name)
            header.size = size or 0
            header.type = tarfile.SYMTYPE if size is None else tarfile.REGTYPE
            yield header.tobuf(tarfile.GNU_FORMAT, "utf-8")
            yield FileSegment(root / name, header.size)
            yield bytes(-header.size % tarfile.BLOCKSIZE)
        yield bytes(2 * tarfile.BLOCKSIZE)

    return Content(sum(map(len, list_segments())), list_segments)


def _list_files(root: Path) -> Iterator[tuple[str, int | None]]:
    """Yield names and sizes; None for what is not a file, which the server reports as skipped."""

    def raise_error(error: OSError) -> NoReturn:
        raise error

    for directory, subdirectories, filenames in root.walk(on_error=raise_error):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        prefix = directory.relative_to(root)
        for name in filenames:
            if not name.startswith("."):
                path = directory / name
                yield (prefix / name).as_posix(), path.stat().st_size if path.is_file() else None
