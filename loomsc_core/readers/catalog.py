"""Select the samples, labels and ids among the arrays of a file."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from difflib import SequenceMatcher
from math import prod
from typing import Any

import numpy as np

from loomsc_core.errors import InputError
from loomsc_core.readers.arrays.shapes import normalize_axes
from loomsc_core.readers.arrays.spool import downcast_losslessly, iter_blocks
from loomsc_core.readers.assembly import Annotation, assemble_array, assemble_table
from loomsc_core.readers.context import ReadContext, is_disabled
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.decoding import decode_names
from loomsc_core.readers.errors import (
    make_ambiguity_error,
    make_key_error,
    make_no_samples_error,
    make_pickle_error,
)
from loomsc_core.readers.messages import format_array, format_list, format_value
from loomsc_core.readers.schema import MAX_NAME_LENGTH
from loomsc_core.readers.source import SourceColumns, build_source
from loomsc_core.readers.tables import names
from loomsc_core.readers.tables.table import Table
from loomsc_core.samples import Array, Samples


@dataclass
class Entry:
    """An array's name, shape and dtype, with the function that loads it."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    load: Callable[[], Samples]
    is_sparse: bool = False
    is_pickled: bool = False
    has_samples_first: bool = False  # The format fixes the axes, so they are never transposed.
    is_table: bool = False  # `load` returns a Table.
    is_default: bool = False  # The format declares these to be the samples, unless `key` is set.
    is_index: bool = False  # The format declares these to be the ids.
    is_annotation: bool = False  # A value for each sample, which is kept beside the features.
    load_feature_names: Callable[[], list[str]] | None = None

    @property
    def n_bytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def basename(self) -> str:
        return self.name.rpartition("/")[2].partition("{")[0]  # Without a MATLAB cell's index.

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "buif"

    @property
    def rank(self) -> int:
        return sum(length > 1 for length in self.shape)

    def __str__(self) -> str:
        return format_array(self.name, self.shape)


def wrap_array(name: str, array: Samples) -> Entry:
    """Return the entry of an array that is already loaded."""
    return Entry(name, array.shape, array.dtype, lambda: array, not isinstance(array, np.ndarray))


def wrap_table(name: str, shape: tuple[int, ...], load: Callable[[], Table]) -> Entry:
    """Return the entry of a table that is stored among arrays."""
    return Entry(name, shape, np.dtype(float), load, is_table=True)


def read_catalog(context: ReadContext, entries: list[Entry]) -> Dataset:
    """Select the samples among `entries`, orient them, and attach their ids and labels.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    entries : list[Entry]
        The file's arrays. Only those that are selected are loaded.

    Returns
    -------
    Dataset
        The selected array or table.

    Raises
    ------
    InputError
        If the selection is ambiguous, or the array cannot be samples.
    """
    entry = _select_samples_entry(context, entries)
    context.reading.key = entry.name[:MAX_NAME_LENGTH] or context.reading.key
    if entry.is_table:
        return assemble_table(context, entry.load())
    _check_entry(entry)
    siblings = [other for other in entries if other is not entry and not other.is_table]
    shape = _add_sample_axis(context, entry)
    if (transposed := context.options.transpose) is None:
        transposed = not entry.has_samples_first and _has_samples_last(context, shape, siblings)
    elif transposed and entry.has_samples_first:
        context.reject_options("transpose", reason="this format stores samples in rows")
    context.reading.transposed = transposed
    oriented_shape = (shape[-1], *shape[:-1]) if transposed else shape
    context.check_shape(oriented_shape, 0 if entry.is_sparse else entry.dtype.itemsize)
    values = entry.load()
    if entry.is_sparse:
        values = to_canonical_csr(values, transposed)
    else:
        values = values if values.shape == shape else values.reshape(shape)
        values = normalize_axes(np.moveaxis(values, -1, 0) if transposed else values)
    if values.ndim > 4:
        raise _make_rank_error(entry)
    labels = _load_annotation(context, "label_column", entry, siblings, values)
    ids = _load_annotation(context, "id_column", entry, siblings, values)
    if not entry.load_feature_names or values.ndim > 2:
        dataset = assemble_array(context, values, ids, labels)
    else:
        feature_names = _deduplicate_names(entry.load_feature_names())
        if (n_names := len(feature_names)) != values.shape[1]:
            message = f"The file has {n_names:,} feature names for {values.shape[1]:,} columns."
            raise InputError("broken_file", f"{message} Save it again.")
        dataset = assemble_array(context, values, ids, labels, feature_names)
    if dataset.source is None and dataset.samples.ndim == 2:
        _attach_annotations(context, dataset, siblings)
    return dataset


def _attach_annotations(context: ReadContext, dataset: Dataset, siblings: list[Entry]) -> None:
    """Store the ids and annotations in `dataset.source`, before the features."""
    import pyarrow as pa

    n_samples, width = dataset.samples.shape
    entries = [entry for entry in siblings if entry.is_annotation and entry.shape == (n_samples,)]
    if not entries:
        return
    context.check_memory_limit(sum(entry.n_bytes for entry in entries))
    layout = dataset.layout
    feature_names = layout.columns or list(map(str, layout.positions or range(width)))
    vectors = [] if dataset.ids is None else [("id", dataset.ids.tolist())]
    vectors += [(entry.basename, _load_vector(context, entry, n_samples)) for entry in entries]
    unique_names = _deduplicate_names([*feature_names, *(name for name, _ in vectors)])[width:]
    arrays = (pa.array(values, from_pandas=True) for _, values in vectors)
    cells = dict(zip(unique_names, arrays, strict=True))
    columns: SourceColumns = dict.fromkeys(cells) | {n: i for i, n in enumerate(feature_names)}
    dataset.source = build_source(columns, cells)


def _deduplicate_names(raw_names: list[str]) -> list[str]:
    """Suffix repeated names as anndata does, so that genes match between 10x and AnnData files."""
    used_names, unique_names = set(raw_names), dict[str, None]()
    counts: Counter[str] = Counter()
    for raw_name in raw_names:
        name = raw_name
        while name in unique_names or (name != raw_name and name in used_names):
            counts[raw_name] += 1
            name = f"{raw_name}-{counts[raw_name]}"
        unique_names[name] = None
    return list(unique_names)


def _find_entry(entries: list[Entry], name: str | None) -> Entry | None:
    path = (name or "").strip("/")
    matches = [entry for entry in entries if entry.name == path]
    if not matches:
        matches = [e for e in entries if path.lower() in (e.name.lower(), e.basename.lower())]
    return matches[0] if name and len(matches) == 1 else None


def _select_samples_entry(context: ReadContext, entries: list[Entry]) -> Entry:
    key = context.options.key
    if not entries:
        raise make_no_samples_error()
    if entry := _find_entry(entries, context.get_option("key")):
        return entry
    if len(entries) == 1 and not (key and entries[0].name):
        return entries[0]
    if key:
        raise make_key_error(key, [e.name for e in entries], format_list(map(str, entries), 20))
    non_labels = [entry for entry in entries if not names.suggests_label(entry.basename)]
    non_labels = [entry for entry in non_labels if not (entry.is_annotation or entry.is_index)]
    numeric = [entry for entry in non_labels if entry.is_numeric]
    candidates = [entry for entry in numeric if entry.rank > 1]
    if not candidates and any(entry.is_pickled for entry in non_labels):
        raise make_pickle_error()
    candidates = candidates or [entry for entry in non_labels if entry.is_table]
    candidates = candidates or [entry for entry in numeric if len(entry.shape) > 1] or numeric
    matches = [entry for entry in candidates if names.is_samples_name(entry.basename)] or candidates
    matches = [entry for entry in entries if entry.is_default] or matches
    if len(matches) != 1:
        raise make_ambiguity_error("arrays", map(str, candidates or entries))
    if skipped := format_list(str(entry) for entry in candidates if entry is not matches[0]):
        context.warn("other_arrays", f"Read {matches[0]} and not {skipped}. Pass key to choose.")
    return matches[0]


def _check_entry(entry: Entry) -> None:
    if entry.is_pickled:
        raise make_pickle_error()
    if not entry.is_numeric:
        descriptions = {"c": "complex numbers", "V": "records", "M": "dates", "m": "durations"}
        message = f"The array holds {descriptions.get(entry.dtype.kind, 'text or objects')}."
        raise InputError("not_a_number", f"{message} Save real numbers, or a table as CSV.")
    if 0 in entry.shape:
        raise make_no_samples_error()


def _make_rank_error(entry: Entry) -> InputError:
    return InputError(
        "bad_shape",
        f"The array has shape {entry.shape}. Samples need the shape (n, d), (n, h, w) or "
        "(n, h, w, c); for n samples of one value each, reshape to (n, 1).",
    )


def _add_sample_axis(context: ReadContext, entry: Entry) -> tuple[int, ...]:
    """Return the entry's shape, with a leading axis of 1 if it is one sample to predict."""
    if context.reference_layout and not entry.is_sparse:
        sample_shape = context.reference_layout.sample_shape
        if entry.shape in (sample_shape, (prod(sample_shape),)):
            return (1, *entry.shape)
    if len(entry.shape) < 2:
        raise _make_rank_error(entry)
    return entry.shape


def _has_samples_last(context: ReadContext, shape: tuple[int, ...], siblings: list[Entry]) -> bool:
    is_matlab = context.reading.format.startswith("mat")
    if layout := context.reference_layout:
        n_features = prod(layout.sample_shape)
        fits_first, fits_last = prod(shape[1:]) == n_features, prod(shape[:-1]) == n_features
        return fits_last and (layout.transposed or (not fits_first and is_matlab))
    labels = [entry for entry in siblings if names.suggests_label(entry.basename)]
    labels = [entry for entry in labels if not names.describes_features(entry.name)]
    if requested := _find_entry(siblings, context.options.label_column):
        labels = [requested]
    lengths = {prod(entry.shape) for entry in labels if entry.rank == 1}
    if lengths & {shape[0], shape[-1]}:
        return shape[0] not in lengths
    if not is_matlab:
        return False
    if len(shape) == 2:
        n_features = prod(context.options.image_shape or ())
        return n_features > 1 and shape[0] == n_features != shape[1]
    # MATLAB stacks images along the last axis.
    if len(shape) == 4:
        return shape[2] in (1, 3) and shape[3] > 4
    return shape[1] != shape[2] and (shape[0] == shape[1] or shape[2] > max(shape[:2]))


def to_sparse_dtype(data: Array) -> Array:
    """Cast a sparse matrix's values to float32 if that is exact, and else to float64."""
    is_double = any(downcast_losslessly(block).dtype == np.float64 for block in iter_blocks(data))
    return data.astype(np.float64 if is_double else np.float32, copy=False)


def to_canonical_csr(matrix: Samples, transposed: bool = False) -> Samples:
    """Validate a matrix, and return it as a CSR array of floats with sorted, distinct indices."""
    from scipy.sparse import csr_array

    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # Compiled code does not check index bounds.
    if isinstance(matrix, np.ndarray):
        matrix = csr_array(matrix)
    if matrix.dtype not in (np.float32, np.float64):
        matrix.data = to_sparse_dtype(matrix.data)
    matrix = csr_array(matrix.T if transposed else matrix)
    matrix.sum_duplicates()
    return matrix


def _load_vector(context: ReadContext, entry: Entry, n_samples: int) -> Annotation:
    """Return one value per sample, or None for other shapes. One-hot rows become indices."""
    is_vector = entry.rank <= 1 and prod(entry.shape) == n_samples
    may_be_one_hot = entry.is_numeric and len(entry.shape) == 2 and n_samples in entry.shape
    if entry.is_pickled or entry.is_sparse or not (is_vector or may_be_one_hot):
        return None
    context.check_memory_limit(entry.n_bytes)
    array: Array = np.asarray(entry.load())
    if not is_vector:
        array = array if len(array) == n_samples else array.T
        if not ((array > 0).sum(axis=1) == 1).all():
            return None
        array = array.argmax(axis=1)
    cells: list[Any] = array.ravel().tolist()
    return list(decode_names(context, cells)) if isinstance(cells[0], bytes) else cells


def _load_annotation(
    context: ReadContext, option: str, samples: Entry, siblings: list[Entry], values: Samples
) -> Annotation:
    """Return the labels or ids of the samples; `option` is label_column or id_column."""
    requested, n_samples = getattr(context.options, option), values.shape[0]
    if is_disabled(requested):
        return None
    if requested:
        entry = _find_entry(siblings, requested)
        is_position = requested.removeprefix("-").isdecimal() and not samples.load_feature_names
        if entry is None and values.ndim == 2 and is_position:
            return None  # The position of a column of `values`.
        if entry is None or (cells := _load_vector(context, entry, n_samples)) is None:
            hint = f"The other arrays are: {format_list(map(str, siblings)) or 'none'}."
            message = f"{option}: the file has no array {format_value(requested)} of length"
            raise InputError("unknown_column", f"{message} {n_samples:,}. {hint}", option)
        context.override_option(option, "none")
        setattr(context.reading, option, entry.name)
        return cells
    is_label = option == "label_column"
    matches = [entry for entry in siblings if names.suggests_label(entry.basename) == is_label]
    matches = [entry for entry in matches if is_label or names.suggests_id(entry.basename)]
    # An annotation such as diagnosis describes samples, and is not ground truth by its name.
    if is_label:
        matches = [e for e in matches if not e.is_annotation or names.is_label_name(e.basename)]
    # For X_train, y_train is preferred to y_test.
    matches.sort(key=lambda entry: -SequenceMatcher(None, entry.name, samples.name).ratio())
    if not is_label:
        matches = [entry for entry in siblings if entry.is_index] or matches
    for entry in matches:
        if (cells := _load_vector(context, entry, n_samples)) is not None:
            setattr(context.reading, option, entry.name[:MAX_NAME_LENGTH])
            return cells
    if matches and is_label:
        reason = "pickled" if matches[0].is_pickled else f"not {n_samples:,} class labels"
        context.warn("labels_unused", f"No labels were read: {matches[0]} is {reason}.")
    return None
