"""Read a file of any supported format into samples. Format libraries are imported on first use."""

import errno
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

from loomsc_core.errors import InputError, LimitError, LoomError
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import (
    IDS_FILE,
    SAMPLES_FILE,
    Dataset,
    get_backing_file,
    get_matrix,
    load_ids,
    map_npy,
    replace_matrix,
    save_ids,
)
from loomsc_core.readers.detection import detect_and_read
from loomsc_core.readers.schema import Layout, Limits, Reading, ReadOptions
from loomsc_core.readers.source import SourceTable

__all__ = [
    "IDS_FILE",
    "SAMPLES_FILE",
    "Dataset",
    "Layout",
    "Limits",
    "ReadOptions",
    "Reading",
    "SourceTable",
    "load_ids",
    "read",
    "save_ids",
]

_DEFAULT_OPTIONS, _DEFAULT_LIMITS = ReadOptions(), Limits()
_SYSTEM_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.EACCES, errno.EROFS}


def read(
    path: Path,
    *,
    folder: Path,
    filename: str | None = None,
    options: ReadOptions = _DEFAULT_OPTIONS,
    limits: Limits = _DEFAULT_LIMITS,
    like: Layout | None = None,
) -> Dataset:
    """Read a file of any supported format.

    Parameters
    ----------
    path : Path
        The file. Its format is detected from its content.
    folder : Path
        An existing directory. Large samples are memory-mapped from it, or from `path` if that is an
        npy file which needs no conversion. It is left unchanged on failure.
    filename : str | None
        The file's original name; by default `path.name`.
    options : ReadOptions
        Overrides for what is otherwise inferred.
    limits : Limits
        Limits on size and memory.
    like : Layout | None
        The layout of a training file. The same features are then read with the same types and
        shape, and missing values stay NaN for the model to fill.

    Returns
    -------
    Dataset
        The samples, with any ids and labels.

    Raises
    ------
    InputError
        If the file or an option is invalid; `LimitError` if the file exceeds a limit.
    """
    file_size, filename = path.stat().st_size, filename or path.name
    with TemporaryDirectory(dir=folder) as directory, warnings.catch_warnings(action="ignore"):
        context = ReadContext(path, file_size, filename, Path(directory), options, limits, like)
        try:
            dataset = detect_and_read(context)
        except LoomError:
            raise
        except MemoryError as error:
            message = "The file needs more memory than is available. Send less, or save it as npy."
            raise LimitError("out_of_memory", message) from error
        except Exception as error:  # Libraries raise many exception types for corrupt files.
            if isinstance(error, OSError) and error.errno in _SYSTEM_ERRNOS:
                raise
            message = (
                f"The {context.reading.format} file is damaged or truncated. "
                "Save it again, and check that all of it was sent."
            )
            raise InputError("broken_file", message) from error
        samples_path = get_backing_file(get_matrix(dataset.samples))
        if samples_path and samples_path.parent.samefile(directory):
            matrix = map_npy(samples_path.replace(folder / SAMPLES_FILE))
            dataset.samples = replace_matrix(dataset.samples, matrix)
    return dataset
