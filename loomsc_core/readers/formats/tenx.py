"""Count matrices of 10x Genomics: a directory of three files, or one HDF5 file.

Both store genes in rows and cells in columns. Cells become the samples.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import h5py
import numpy as np

from loomsc_core.errors import InputError
from loomsc_core.readers.catalog import Entry, read_catalog, to_canonical_csr, wrap_array
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.decoding import decode_names
from loomsc_core.readers.errors import make_ambiguity_error, make_key_error
from loomsc_core.readers.formats.compression import extract_decompressed
from loomsc_core.readers.formats.hdf5 import make_compressed_entry
from loomsc_core.readers.formats.matrix_market import make_matrix_market_entry
from loomsc_core.readers.formats.members import Member
from loomsc_core.readers.formats.registry import TENX_MATRIX, TENX_VECTORS
from loomsc_core.readers.messages import format_shape, format_value
from loomsc_core.samples import Samples

_GENE_EXPRESSION = "Gene Expression"


def read_tenx_directory(context: ReadContext, members: list[Member]) -> Dataset:
    """Read matrix.mtx, barcodes.tsv, and features.tsv or genes.tsv, each perhaps compressed."""
    # The files of one matrix share a prefix: a directory, or a sample's name as in GEO.
    matrices = {match[1]: m for m in members if (match := TENX_MATRIX.fullmatch(m.name))}
    prefix = _select_prefix(context, list(matrices))
    vectors = {
        "barcodes" if match[2].lower() == "barcodes" else "features": member
        for member in members
        if (match := TENX_VECTORS.fullmatch(member.name)) and match[1] == prefix
    }
    if len(vectors) < 2:
        name = "features.tsv or genes.tsv" if "barcodes" in vectors else "barcodes.tsv"
        message = f"There is no {name} beside {format_value(matrices[prefix].name)}."
        raise InputError("broken_file", f"{message} Add it, or send the matrix alone.")
    barcodes = [row[0] for row in _read_rows(context, vectors["barcodes"])]
    features = _read_rows(context, vectors["features"])  # Id, then any symbol and feature type.
    symbols = [row[:2][-1] or row[0] for row in features]
    types = [row[2] if len(row) > 2 else _GENE_EXPRESSION for row in features]
    with matrices[prefix].open() as stream:
        matrix = make_matrix_market_entry(context, extract_decompressed(context, stream))
    return _read_counts(context, matrix, barcodes, symbols, types)


def read_tenx_hdf5(context: ReadContext, nodes: Mapping[str, h5py.HLObject]) -> Dataset:
    """Read Cell Ranger's HDF5 file: version 3 has one matrix, and version 2 one for each genome."""
    suffix = "barcodes"
    prefixes = [name.removesuffix(suffix) for name in nodes if name.endswith(f"/{suffix}")]
    group = nodes[_select_prefix(context, prefixes).rstrip("/")]

    def load_names(name: str) -> list[str]:
        context.check_loaded_size(group[name].nbytes)
        return decode_names(context, group[name][()].tolist())

    is_version_3 = "features" in group
    symbols = load_names("features/name" if is_version_3 else "gene_names")
    types = load_names("features/feature_type") if is_version_3 else []
    parts = [group[part] for part in ("data", "indices", "indptr")]
    matrix = make_compressed_entry(context, "", "csc", parts, group["shape"][:2])
    return _read_counts(context, matrix, load_names("barcodes"), symbols, types)


def _select_prefix(context: ReadContext, prefixes: list[str]) -> str:
    """Select one of several matrices by `key`, or else Cell Ranger's filtered one."""
    keys = {prefix.rstrip("/_.-"): prefix for prefix in prefixes}
    key = (context.get_option("key") or "").strip("/")
    matches = [name for name in keys if key and f"/{name}".endswith(f"/{key}")]
    if context.options.key and not matches:
        raise make_key_error(key, list(keys))
    names = matches or [name for name in keys if "filtered" in name] or list(keys)
    if len(names) > 1:
        raise make_ambiguity_error("count matrices", map(format_value, names))
    if not matches:
        message = f"Read {format_value(names[0])} and not {{}}. Pass key to choose."
        context.warn("other_arrays", message, (format_value(k) for k in keys if k != names[0]))
    context.override_option("key", None)
    context.reading.key = names[0] if len(keys) > 1 else None
    return keys[names[0]]


def _read_rows(context: ReadContext, member: Member) -> list[list[str]]:
    with member.open() as stream:
        path = extract_decompressed(context, stream)
    context.check_memory_limit(8 * path.stat().st_size)  # As Python strings.
    (text,) = decode_names(context, [path.read_bytes()])
    return [line.split("\t") for line in text.removeprefix("\ufeff").splitlines() if line.strip()]


def _read_counts(
    context: ReadContext,
    matrix: Entry,
    barcodes: list[str],
    symbols: list[str],
    types: Sequence[str],
) -> Dataset:
    """Read a matrix with cells as samples, and only its genes if it has other feature types."""
    context.override_option("transpose", None)  # Cells are the samples, whatever its value.
    has_cells_last = matrix.shape == (len(symbols), len(barcodes))
    if not has_cells_last and matrix.shape != (len(barcodes), len(symbols)):
        raise InputError(
            "shape_mismatch",
            f"The matrix is {format_shape(matrix.shape)}, but there are {len(symbols):,} features "
            f"and {len(barcodes):,} barcodes. Send the files of one run, without header lines.",
        )
    type_counts, positions = Counter(types), np.arange(len(symbols))
    if type_counts.pop(_GENE_EXPRESSION, 0) and type_counts:
        positions = np.flatnonzero(np.array(types) == _GENE_EXPRESSION)
        others = (f"{count:,} of type {format_value(name)}" for name, count in type_counts.items())
        context.warn("columns_set_aside", "Features other than genes are not used: {}.", others)

    def load() -> Samples:
        counts = to_canonical_csr(matrix.load(), has_cells_last)
        return counts if len(positions) == len(symbols) else counts[:, positions]

    samples = replace(
        matrix,
        shape=(len(barcodes), len(positions)),
        load=load,
        is_sparse=True,
        has_samples_first=True,
        is_default=True,
        load_feature_names=lambda: [symbols[position] for position in positions],
    )
    index = replace(wrap_array("barcodes", np.array(barcodes, object)), is_index=True)
    return read_catalog(context, [samples, index])
