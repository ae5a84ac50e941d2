"""The supported formats. To add one, write its module and add an entry here."""

import re
from collections.abc import Callable
from pkgutil import resolve_name

from loomsc_core.readers.dataset import Dataset

# Format name: the signature that a file starts with, and "module:function" that takes a
# ReadContext. The first match wins.
FILE_FORMATS = {
    "npy": (rb"\x93NUMPY", "binary:read_npy"),
    "zip": (rb"PK(\x03\x04|\x05\x06)", "archives:read_zip"),
    "tar": (rb".{257}ustar[\0 ]", "archives:read_tar"),
    "parquet": (rb"PAR1[\x00-\x1f]", "parquet:read_parquet"),
    "arrow": (rb"ARROW1\0|\xff{4}.{3}\0.\0{3}", "arrow:read_arrow"),
    "mtx": (rb"(?i)%%MatrixMarket", "matrix_market:read_matrix_market"),
    "mat73": (rb"MATLAB (7\.3 MAT|.{117}\0\x02IM)", "hdf5:read_hdf5"),
    "mat": (rb"MATLAB 5\.0 MAT", "matlab:read_mat"),
    "hdf5": (rb"(.{512}|.{1024}|.{2048})?\x89HDF\r\n", "hdf5:read_hdf5"),
    "safetensors": (rb".{4}\0{4}\{", "binary:read_safetensors"),
    "idx": (rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]", "binary:read_idx"),
    "image": (
        rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*|BM.{4}\0{4}|RIFF.{4}WEBP|GIF8[79]a|P[56]\n",
        "images:read_single_image",
    ),
    "text": (rb"", "text:read_text"),
}

# Format name: "module:predicate" that takes a ReadContext and the first lines that are not blank,
# and "module:function" that takes a ReadContext. Other text is JSON or a delimited table.
TEXT_FORMATS = {
    "arff": ("arff:is_arff", "arff:read_arff"),
    "word2vec": ("word_vectors:is_word2vec", "word_vectors:read_word2vec"),
    "glove": ("word_vectors:is_glove", "word_vectors:read_glove"),
    "lines": ("lines:is_lines", "lines:read_lines"),
}

# Format name: a predicate of the archive's type (zip, tar or directory) and its members' names,
# and "module:function" that takes a ReadContext and the members.
ARCHIVE_FORMATS: dict[str, tuple[Callable[[str, set[str]], bool], str]] = {
    "xlsx": (lambda kind, names: kind == "zip" and "xl/workbook.xml" in names, "excel:read_xlsx"),
    "npz": (lambda kind, names: kind == "zip" and _are_npy_files(names), "binary:read_npz"),
    "10x": (lambda _, names: _has_tenx_files(names), "tenx:read_tenx_directory"),
}

# Format name: a predicate of the paths in an HDF5 file, and "module:function" that takes a
# ReadContext and the nodes by path.
HDF5_FORMATS: dict[str, tuple[Callable[[set[str]], bool], str]] = {
    "h5ad": (lambda paths: {"obs", "var"} <= paths, "h5ad:read_h5ad"),
    "10x": (lambda paths: _has_tenx_group(paths), "tenx:read_tenx_hdf5"),
}

# The first group is the prefix that the files of one count matrix share.
TENX_MATRIX = re.compile(r"(.*)matrix\.mtx(?:\.gz|\.bz2|\.xz)?", re.IGNORECASE)
TENX_VECTORS = re.compile(r"(.*)(barcodes|features|genes)\.tsv(?:\.gz|\.bz2|\.xz)?", re.IGNORECASE)


def import_reader(target: str) -> Callable[..., Dataset]:
    """Import "module:function" from this package, so that a format's library loads on first use."""
    reader: Callable[..., Dataset] = resolve_name(f"{__package__}.{target}")
    return reader


def import_predicate(target: str) -> Callable[..., bool]:
    """Import "module:predicate" from this package."""
    predicate: Callable[..., bool] = resolve_name(f"{__package__}.{target}")
    return predicate


def _are_npy_files(names: set[str]) -> bool:
    return all(name.endswith(".npy") for name in names)


def _has_tenx_files(names: set[str]) -> bool:
    return any(map(TENX_MATRIX.fullmatch, names)) and any(map(TENX_VECTORS.fullmatch, names))


def _has_tenx_group(paths: set[str]) -> bool:
    groups = (path.removesuffix("/barcodes") for path in paths if path.endswith("/barcodes"))
    return any(
        f"{group}/indptr" in paths and {f"{group}/gene_names", f"{group}/features/name"} & paths
        for group in groups
    )
