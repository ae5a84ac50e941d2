import gzip

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from tests.core.readers.builders import (
    make_directory,
    make_hdf5,
    make_matrix_market,
    make_tar,
    make_zip,
)

COUNTS = np.random.default_rng(0).poisson(0.8, (12, 5))
BARCODES = [f"AAC{index}-1" for index in range(12)]
SYMBOLS = ["TBCE", "CD3", "TBCE", "TBCE-1", "class"]
TYPES = ["Gene Expression", "Antibody Capture", *["Gene Expression"] * 3]
EXPECTED = {
    2: (COUNTS, ["TBCE", "CD3", "TBCE-2", "TBCE-1", "class"]),
    3: (COUNTS[:, [0, 2, 3, 4]], ["TBCE", "TBCE-2", "TBCE-1", "class"]),
}


def make_files(version, prefix="", counts=COUNTS):
    rows = [
        (f"ENSG{i}", *pair)[:version] for i, pair in enumerate(zip(SYMBOLS, TYPES, strict=True))
    ]
    files = {
        "matrix.mtx": make_matrix_market(sp.coo_array(counts.T)),
        "barcodes.tsv": "\r\n".join(BARCODES).encode(),
        "genes.tsv" if version == 2 else "features.tsv": "\n".join(map("\t".join, rows)).encode(),
    }
    if version == 2:
        return {prefix + name: content for name, content in files.items()}
    return {f"{prefix}{name}.gz": gzip.compress(content) for name, content in files.items()}


def make_arrays(version, group, counts=COUNTS):
    matrix = sp.csc_array(counts.T)
    arrays = {"data": matrix.data.astype("i4"), "indices": matrix.indices.astype("i8")}
    arrays |= {"indptr": matrix.indptr, "shape": matrix.shape, "barcodes": np.array(BARCODES, "S")}
    if version == 2:
        arrays["gene_names"] = np.array(SYMBOLS, "S")
    else:
        arrays["features/name"] = np.array(SYMBOLS, "S")
        arrays["features/feature_type"] = np.array(TYPES, "S")
    return {f"{group}/{name}": array for name, array in arrays.items()}


def assert_counts(dataset, version):
    counts, genes = EXPECTED[version]
    assert (dataset.samples.format, dataset.samples.dtype) == ("csr", np.float32)
    assert_array_equal(dataset.samples.toarray(), counts)
    assert (dataset.ids.tolist(), dataset.layout.columns) == (BARCODES, genes)
    assert (dataset.reading.format, dataset.labels) == ("10x", None)
    assert ["Antibody" in warning.message for warning in dataset.warnings] == [True] * (version - 2)


@pytest.mark.parametrize("pack", [make_zip, make_directory, lambda files: make_tar(files, "w:gz")])
@pytest.mark.parametrize("prefix", ["", "outs/hg19/", "GSM1_"])
@pytest.mark.parametrize("version", [2, 3])
def test_directory_gives_cells_by_genes(read_dataset, pack, prefix, version):
    assert_counts(read_dataset(pack(make_files(version, prefix))), version)


@pytest.mark.parametrize(("version", "group"), [(2, "GRCh38"), (3, "matrix")])
def test_hdf5_gives_cells_by_genes(read_dataset, version, group):
    assert_counts(read_dataset(make_hdf5(make_arrays(version, group))), version)


def test_several_matrices_need_key_unless_one_is_filtered(read_dataset, get_read_error):
    genomes = make_hdf5(make_arrays(2, "hg19") | make_arrays(2, "mm10", 2 * COUNTS))
    assert "'hg19', 'mm10'" in get_read_error(genomes)
    assert get_read_error(genomes, key="rn6").startswith("unknown_key")
    assert_array_equal(read_dataset(genomes, key="mm10").samples.toarray(), 2 * COUNTS)
    outputs = make_zip(make_files(2, "outs/raw/", 2 * COUNTS) | make_files(2, "outs/filtered/"))
    assert_array_equal(read_dataset(outputs).samples.toarray(), COUNTS)
    assert_array_equal(read_dataset(outputs, key="raw").samples.toarray(), 2 * COUNTS)


def test_like_selects_reference_genes_from_another_format(read_dataset, read_layout):
    like = read_layout(make_hdf5(make_arrays(2, "hg19")), columns="class,CD3")
    dataset = read_dataset(make_zip(make_files(2)), like=like)
    assert_array_equal(dataset.samples.toarray(), COUNTS[:, [4, 1]])


def test_incomplete_directory_names_the_cause(get_read_error):
    files = make_files(2)
    assert "5 features and 1 barcodes" in get_read_error(make_zip(files | {"barcodes.tsv": b"A"}))
    del files["genes.tsv"]
    assert "no features.tsv or genes.tsv" in get_read_error(make_zip(files))
