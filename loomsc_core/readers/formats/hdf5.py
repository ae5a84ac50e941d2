"""HDF5 files, which include MATLAB's from version 7.3."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Literal

import h5py
import numpy as np
from scipy.sparse import csc_array, csr_array

from loomsc_core.errors import InputError
from loomsc_core.readers.arrays.spool import iter_slices
from loomsc_core.readers.catalog import Entry, read_catalog
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset, map_npy
from loomsc_core.readers.formats.matlab_values import MatlabDecoder
from loomsc_core.readers.formats.registry import HDF5_FORMATS, import_reader
from loomsc_core.readers.messages import format_value
from loomsc_core.readers.tables.cells import to_text
from loomsc_core.samples import Array, Samples

_SUBSYSTEM = "#subsystem#/MCOS"
_BYTES_PER_CELL = 128  # The overhead of a NumPy array.


def read_hdf5(context: ReadContext) -> Dataset:
    """Read an HDF5 file, in a registered layout or as a catalog of arrays."""
    with h5py.File(context.path, "r", locking=False) as file:
        nodes = _list_nodes(context, file)
        for format_name, (matches, target) in HDF5_FORMATS.items():
            if context.reading.format == "hdf5" and matches(set(nodes)):
                context.reading.format = format_name
                return import_reader(target)(context, nodes)
        load_value = partial(_load_matlab_value, context)
        matlab = MatlabDecoder(context, lambda index: load_value(file[nodes[_SUBSYSTEM][0, index]]))
        entries: list[Entry] = []
        composite_groups = set()
        for name, node in nodes.items():
            if name.startswith("#") or name.rpartition("/")[0] in composite_groups:
                continue
            if entry := make_sparse_entry(context, name, node):
                composite_groups.add(name)
                entries.append(entry)
            elif not isinstance(node, h5py.Dataset) or not node.shape:
                continue
            elif _is_matlab_container(context, node):
                entries += matlab.iter_entries(name, load_value(node))
            elif "MATLAB_empty" not in node.attrs and _get_matlab_class(node) != "char":
                entries.append(make_dense_entry(context, name, node))
        return read_catalog(context, entries)


def _list_nodes(context: ReadContext, file: h5py.File) -> dict[str, h5py.HLObject]:
    """Return all groups and datasets by path, and reject links to other files."""
    names: list[bytes] = []

    def collect_name(name: bytes) -> bool | None:
        names.append(name)
        return len(names) > context.limits.max_archive_members or None  # True ends the visit.

    file.id.links.visit(collect_name)
    context.check_member_count(len(names))
    nodes = {}
    for name in names:
        link_type = file.id.links.get_info(name).type
        if link_type == h5py.h5l.TYPE_SOFT:
            continue  # The target is visited under its own name.
        node = file[name] if link_type == h5py.h5l.TYPE_HARD else None
        if node is None or (isinstance(node, h5py.Dataset) and (node.external or node.is_virtual)):
            raise InputError(
                "external_link",
                f"{format_value(to_text(name))} points to another file, and such links are never "
                "followed. Save the data itself in this file.",
            )
        nodes[to_text(name)] = node
    return nodes


def _get_matlab_class(node: h5py.HLObject) -> str:
    return to_text(node.attrs.get("MATLAB_class"))


def make_dense_entry(context: ReadContext, name: str, node: h5py.Dataset) -> Entry:
    """Return the entry of a dataset. Numbers are loaded through a scratch file."""
    is_matlab = context.reading.format == "mat73"  # MATLAB stores axes in reverse order.

    def load() -> Array:
        context.check_decoded_size(node.nbytes)
        context.check_memory_limit(prod(node.chunks or ()) * node.dtype.itemsize)
        array = _copy_to_npy(context, node) if node.dtype.kind in "buif" else node[()]
        return array.T if is_matlab else array

    return Entry(name, node.shape[::-1] if is_matlab else node.shape, node.dtype, load)


def _is_matlab_container(context: ReadContext, node: h5py.Dataset) -> bool:
    is_container = "MATLAB_object_decode" in node.attrs or node.dtype == h5py.ref_dtype
    return is_container and context.reading.format == "mat73"


def _load_matlab_value(context: ReadContext, node: h5py.HLObject) -> Samples:
    """Load a node as scipy loads the same variable from an earlier version of the format."""
    n_bytes = 0

    def load(node: h5py.HLObject) -> Samples:
        nonlocal n_bytes
        if entry := make_sparse_entry(context, "", node):
            return entry.load()
        if not isinstance(node, h5py.Dataset) or "MATLAB_empty" in node.attrs:
            return np.empty(0)
        n_bytes += node.nbytes + _BYTES_PER_CELL
        context.check_loaded_size(n_bytes)
        array = node[()].T
        if _get_matlab_class(node) == "char":
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in array])
        if node.dtype == h5py.ref_dtype:
            for index, reference in np.ndenumerate(array):
                array[index] = load(node.file[reference])
        return array

    return load(node)


def _copy_to_npy(context: ReadContext, node: h5py.Dataset) -> Array:
    path = context.create_scratch_path()
    target = np.lib.format.open_memmap(path, "w+", node.dtype.newbyteorder("="), node.shape)
    # Read whole chunks, so that each is decompressed once.
    for span in iter_slices(node.shape, node.chunks[0] if node.chunks else 1):
        node.read_direct(target, span, span)
    return map_npy(path)


def make_sparse_entry(context: ReadContext, name: str, node: h5py.HLObject) -> Entry | None:
    """Return the entry of a MATLAB or AnnData sparse matrix, if `node` is one."""
    if not isinstance(node, h5py.Group):
        return None
    encoding = to_text(node.attrs.get("encoding-type"))
    if "MATLAB_sparse" in node.attrs and "data" in node:
        parts = [node[part] for part in ("data", "ir", "jc")]
        shape = (node.attrs["MATLAB_sparse"], len(parts[2]) - 1)
        return make_compressed_entry(context, name, "csc", parts, shape)
    if encoding not in ("csr_matrix", "csc_matrix"):
        return None
    parts = [node[part] for part in ("data", "indices", "indptr")]
    storage: Literal["csr", "csc"] = "csr" if encoding == "csr_matrix" else "csc"
    return make_compressed_entry(context, name, storage, parts, node.attrs["shape"])


def make_compressed_entry(
    context: ReadContext,
    name: str,
    storage: Literal["csr", "csc"],
    parts: Sequence[h5py.Dataset],
    stored_shape: Sequence[int],
) -> Entry:
    """Return the entry of a sparse matrix whose `parts` are its data, indices and indptr."""
    data, indices, indptr = parts
    shape = (int(stored_shape[0]), int(stored_shape[1]))
    # Files often store 64-bit indices. HDF5 clips one that is too large, which stays invalid.
    index_dtype = np.dtype(np.int32 if max(*shape, data.size) < 2**31 - 1 else np.int64)

    def load() -> Samples:
        context.check_loaded_size(data.nbytes + (indices.size + indptr.size) * index_dtype.itemsize)
        arrays = (data[()], indices.astype(index_dtype)[()], indptr.astype(index_dtype)[()])
        return (csr_array if storage == "csr" else csc_array)(arrays, shape=shape)

    return Entry(name, shape, data.dtype, load, is_sparse=True)
