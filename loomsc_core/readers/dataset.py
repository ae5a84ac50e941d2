"""The result of a read, and its stored form of npy and JSON files."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from loomsc_core.errors import InputError
from loomsc_core.readers.schema import Layout, Reading
from loomsc_core.report import Notice
from loomsc_core.samples import Array, Samples, TypedTable

SAMPLES_FILE = "samples.npy"
IDS_FILE = "ids.json"
LABELS_FILE = "labels.npy"
FILLED_FILE = "filled.npy"
DICTIONARIES_FILE = "dictionaries.json"
SOURCE_FILE = "source.arrow"
METADATA_FILE = "dataset.json"
_LAYOUT_ATTRIBUTES = ("shape", "strides", "dtype")
_SPARSE_PARTS = ("data", "indices", "indptr")


class Metadata(BaseModel):
    """The content of METADATA_FILE."""

    shape: tuple[int, ...]
    reading: Reading
    layout: Layout
    warnings: list[Notice]
    has_source: bool = False


def to_id_array(ids: Sequence[str] | Sequence[int]) -> Array:
    """Return row indices as int64, and strings in a variable-width dtype."""
    return np.array(ids, np.int64 if ids and isinstance(ids[0], int) else np.dtypes.StringDType())


def save_ids(path: Path, ids: Array) -> Path:
    """Write ids as a JSON list.

    Parameters
    ----------
    path : Path
        The file to write, conventionally named IDS_FILE.
    ids : Array
        Strings or integers, of shape (n_samples,).

    Returns
    -------
    Path
        `path`.
    """
    path.write_text(json.dumps(ids.tolist()), encoding="utf-8")
    return path


def load_ids(path: Path) -> Array:
    """Read the ids that `save_ids` wrote.

    Parameters
    ----------
    path : Path
        A stored IDS_FILE.

    Returns
    -------
    ndarray of shape (n_samples,)
        Strings, or int64 data-row indices.
    """
    return to_id_array(json.loads(path.read_bytes()))


@dataclass
class Dataset:
    """Samples with their ids and labels, and a description of how they were read."""

    samples: Samples
    reading: Reading
    layout: Layout
    ids: Array | None = None
    labels: Array | None = None  # Class codes from 0; -1 where a row has no label.
    warnings: list[Notice] = field(default_factory=list)
    filled_indices: Array | None = None  # Flat C-order indices of the values that were imputed.
    source: Any = (
        None  # For `SourceTable`: an Arrow table of the columns that are not numeric features.
    )

    def restore_missing(self) -> Samples:
        """Return the samples with NaN in the cells that `missing=mean` filled.

        Returns
        -------
        Samples
            A floating-point copy, or `samples` itself if no value was filled.

        Raises
        ------
        InputError
            If values were filled by a release that did not store their indices.
        """
        if not self.reading.n_filled:
            return self.samples
        if self.filled_indices is None:
            raise InputError(
                "missing_value",
                f"The dataset has {self.reading.n_filled:,} missing values that an earlier release "
                "replaced by this dataset's column means, and their positions were not stored. "
                "Upload the file again.",
            )
        matrix = get_matrix(self.samples)
        dtype = np.promote_types(matrix.dtype, np.float32)
        if isinstance(matrix, np.ndarray):
            restored = np.array(matrix, dtype, order="C")
            restored.put(self.filled_indices, np.nan)
            return replace_matrix(self.samples, restored)
        from scipy.sparse import csr_array

        coordinates = np.unravel_index(self.filled_indices, self.samples.shape)
        nans = np.full(len(self.filled_indices), np.nan, dtype)
        return self.samples + csr_array((nans, coordinates), shape=self.samples.shape)

    def save(self, folder: Path) -> list[Path]:
        """Write the stored form.

        Parameters
        ----------
        folder : Path
            An existing directory.

        Returns
        -------
        list of Path
            The files written.
        """
        if isinstance(matrix := get_matrix(self.samples), np.ndarray):
            arrays = {SAMPLES_FILE: matrix}
        else:
            arrays = {f"{part}.npy": getattr(self.samples, part) for part in _SPARSE_PARTS}
        if self.labels is not None:
            arrays[LABELS_FILE] = self.labels
        if self.filled_indices is not None:
            arrays[FILLED_FILE] = self.filled_indices
        metadata = Metadata(
            shape=self.samples.shape,
            reading=self.reading,
            layout=self.layout,
            warnings=self.warnings,
            has_source=self.source is not None,
        )
        (folder / METADATA_FILE).write_text(metadata.model_dump_json(), encoding="utf-8")
        for name, array in arrays.items():
            _store_array(array, folder / name)
        paths = [folder / name for name in (*arrays, METADATA_FILE)]
        if isinstance(self.samples, TypedTable):
            entries = {name: array.tolist() for name, array in self.samples.dictionaries.items()}
            paths.append(folder / DICTIONARIES_FILE)
            paths[-1].write_text(json.dumps(entries, ensure_ascii=False), encoding="utf-8")
        if self.source is not None:
            paths.append(_store_source(self.source, folder / SOURCE_FILE))
        return paths if self.ids is None else [*paths, save_ids(folder / IDS_FILE, self.ids)]

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Open a stored dataset.

        Parameters
        ----------
        folder : Path
            The directory that `save` wrote to.

        Returns
        -------
        Dataset
            Its samples are memory-mapped.
        """
        metadata = Metadata.model_validate_json((folder / METADATA_FILE).read_bytes())
        samples = map_matrix(metadata, folder.joinpath)
        if schemas := metadata.layout.column_schemas:
            entries = json.loads((folder / DICTIONARIES_FILE).read_bytes())
            arrays = {
                key: np.array(texts, np.dtypes.StringDType()) for key, texts in entries.items()
            }
            samples = TypedTable(samples, tuple(schemas), arrays)
        ids, labels, filled = folder / IDS_FILE, folder / LABELS_FILE, folder / FILLED_FILE
        return cls(
            samples,
            metadata.reading,
            metadata.layout,
            load_ids(ids) if ids.exists() else None,
            np.load(labels) if labels.exists() else None,
            metadata.warnings,
            map_npy(filled) if filled.exists() else None,
            map_arrow(folder / SOURCE_FILE) if metadata.has_source else None,
        )


def get_matrix(samples: Samples) -> Samples:
    """Return the numbers of a TypedTable, or other samples as they are."""
    return samples.values if isinstance(samples, TypedTable) else samples


def replace_matrix(samples: Samples, matrix: Samples) -> Samples:
    """Return the samples for which `get_matrix` gives `matrix`."""
    return replace(samples, values=matrix) if isinstance(samples, TypedTable) else matrix


def map_matrix(metadata: Metadata, get_file: Callable[[str], Path]) -> Samples:
    """Memory-map the dense or sparse numbers of a stored dataset."""
    if not metadata.reading.sparse:
        return map_npy(get_file(SAMPLES_FILE))
    from scipy.sparse import csr_array

    parts = tuple(map_npy(get_file(f"{part}.npy")) for part in _SPARSE_PARTS)
    return csr_array(parts, shape=metadata.shape)


def map_arrow(path: Path) -> Any:
    """Memory-map an Arrow IPC file as a table."""
    import pyarrow as pa

    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def _store_source(table: Any, target: Path) -> Path:
    import pyarrow as pa

    target.unlink(missing_ok=True)  # `table` may be mapped from it.
    with pa.OSFile(str(target), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
    return target


def map_npy(path: Path) -> Array:
    array: Array = np.load(path, mmap_mode="r")
    return array


def get_backing_file(array: Array) -> Path | None:
    """Return the npy file that holds exactly `array`, if it is memory-mapped from one."""
    if not isinstance(array, np.memmap) or array.filename is None:
        return None
    try:
        stored = np.lib.format.open_memmap(array.filename, mode="r")
    except (OSError, ValueError):
        return None
    is_identical = all(getattr(stored, key) == getattr(array, key) for key in _LAYOUT_ATTRIBUTES)
    return Path(array.filename) if is_identical and stored.flags.c_contiguous else None


def _store_array(array: Array, target: Path) -> None:
    source = get_backing_file(array)
    if source is None:
        np.save(target, array, allow_pickle=False)
    elif not (target.exists() and target.samefile(source)):
        target.unlink(missing_ok=True)
        try:
            os.link(source, target)
        except OSError:  # A different file system, or one without hard links.
            shutil.copyfile(source, target)
