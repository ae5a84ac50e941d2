"""AnnData's layout in HDF5.

The anndata package is not used: its import costs 2 CPU seconds and pandas, it loads every layer,
and it checks no size before it allocates. The tests read files that it wrote.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import h5py
import numpy as np

from loomsc_core.readers.catalog import Entry, read_catalog
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset
from loomsc_core.readers.decoding import decode_names
from loomsc_core.readers.formats.hdf5 import make_dense_entry, make_sparse_entry
from loomsc_core.readers.tables.cells import to_text
from loomsc_core.samples import Array

type _Nodes = Mapping[str, h5py.HLObject]

_SAMPLE_ELEMENT = re.compile(r"(raw/)?X|(layers|obs|obsm|obsp)/[^/]+")  # With a row for each cell.
_GENE_MATRIX = re.compile(r"(raw/)?X|layers/[^/]+")


def read_h5ad(context: ReadContext, nodes: _Nodes) -> Dataset:
    """Read `X`, or the layer, `raw` or `obsm` entry that `key` names, with the columns of `obs`."""
    if (context.options.key or "").lower() in ("raw", "raw.x"):
        context.override_option("key", "raw/X")
    key = (context.get_option("key") or "").strip("/")
    entries = []
    for name, node in nodes.items():
        is_listed = _SAMPLE_ELEMENT.fullmatch(name) or name == key
        if not (is_listed and (entry := _make_entry(context, name, node))):
            continue
        entry.has_samples_first, entry.is_default = True, name == "X"
        entry.is_index = name == _get_index_path(nodes, "obs")
        entry.is_annotation = name.startswith("obs/") and not entry.is_index
        if match := _GENE_MATRIX.fullmatch(name):
            path = _get_index_path(nodes, f"{match[1] or ''}var")
            if path in nodes and (genes := _make_entry(context, path, nodes[path])):
                entry.load_feature_names = partial(_load_names, context, genes)
        entries.append(entry)
    order = {f"obs/{name}": index for index, name in enumerate(_get_column_names(nodes["obs"]))}
    return read_catalog(context, sorted(entries, key=lambda entry: order.get(entry.name, -1)))


def _get_index_path(nodes: _Nodes, frame: str) -> str:
    attributes = nodes[frame].attrs if frame in nodes else {}
    return f"{frame}/{to_text(attributes.get('_index', '_index'))}"


def _get_column_names(frame: h5py.HLObject) -> list[str]:
    return list(map(to_text, frame.attrs.get("column-order", ())))


def _load_names(context: ReadContext, entry: Entry) -> list[str]:
    names = entry.load().tolist()
    return list(map(to_text, names)) if entry.is_numeric else decode_names(context, names)


def _make_entry(context: ReadContext, name: str, node: h5py.HLObject) -> Entry | None:
    """Return the entry of an element, or None if its encoding is not one of an array."""
    encoding = to_text(node.attrs.get("encoding-type"))
    if isinstance(node, h5py.Dataset):
        if "categories" in node.attrs:  # As written before anndata 0.8.
            return _make_categorical_entry(context, name, node, node.file[node.attrs["categories"]])
        return make_dense_entry(context, name, node) if node.shape else None
    if encoding == "categorical":
        return _make_categorical_entry(context, name, node["codes"], node["categories"])
    if encoding.startswith("nullable-"):
        values = make_dense_entry(context, name, node["values"])
        mask = make_dense_entry(context, name, node["mask"])
        return replace(values, load=lambda: _mask_missing(values.load(), mask.load()))
    if encoding == "dataframe":
        return _make_frame_entry(context, name, node)
    return make_sparse_entry(context, name, node)


def _mask_missing(values: Array, is_missing: Array) -> Array:
    if not is_missing.any():
        return values
    return np.where(is_missing, np.nan if values.dtype.kind in "buif" else b"", values)


def _make_categorical_entry(
    context: ReadContext, name: str, codes_node: h5py.Dataset, categories_node: h5py.HLObject
) -> Entry | None:
    if not (categories := _make_entry(context, name, categories_node)) or 0 in categories.shape:
        return None
    codes = make_dense_entry(context, name, codes_node)

    def load() -> Array:
        indices = codes.load()
        return _mask_missing(categories.load()[indices], indices < 0)

    return replace(codes, dtype=categories.dtype, load=load)


def _make_frame_entry(context: ReadContext, name: str, node: h5py.Group) -> Entry | None:
    """Return the numeric columns of a data frame as one matrix."""
    entries = (_make_entry(context, column, node[column]) for column in _get_column_names(node))
    if not (columns := [entry for entry in entries if entry and entry.is_numeric]):
        return None

    def load() -> Array:
        context.check_memory_limit(sum(column.n_bytes for column in columns))
        return np.column_stack([column.load() for column in columns])

    entry = Entry(name, (columns[0].shape[0], len(columns)), np.dtype(float), load)
    return replace(entry, load_feature_names=lambda: [column.name for column in columns])
