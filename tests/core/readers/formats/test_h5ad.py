import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from loomsc_core.readers.source import SourceTable
from tests.core.readers.builders import CLASSES, make_hdf5

COUNTS = np.random.default_rng(0).poisson(0.7, (30, 8)).astype(np.float32)
BARCODES = [f"AAC{index}-1" for index in range(30)]
GENES = ["class", "CD4", "Größe", "id", "MS4A1", "NKG7", "LYZ", "y"]


def make_anndata(convert=sp.csr_matrix):
    obs = {
        "sample_id": [f"donor{index % 2}" for index in range(30)],
        "cell_type": pd.Categorical.from_codes(CLASSES - 1, ["B", "T"]),
        "n_genes": pd.array([None, *range(29)], "Int64"),
    }
    obs = pd.DataFrame(obs, index=pd.Index(BARCODES, name="barcode"))
    return anndata.AnnData(convert(COUNTS), obs, pd.DataFrame(index=GENES))


@pytest.mark.parametrize("convert", [sp.csr_matrix, sp.csc_matrix, np.array])
def test_matrix_keeps_storage_barcodes_and_gene_names(read_dataset, convert):
    dataset = read_dataset(make_anndata(convert).write_h5ad)
    assert dataset.reading.sparse == (convert is not np.array)
    assert_array_equal(sp.csr_array(dataset.samples).toarray(), COUNTS)
    assert (dataset.ids.tolist(), dataset.layout.columns) == (BARCODES, GENES)
    assert (dataset.labels, dataset.warnings) == (None, [])


def test_obs_column_is_ground_truth_by_option_or_name(read_dataset):
    data = make_anndata()
    assert_array_equal(read_dataset(data.write_h5ad, label_column="cell_type").labels, CLASSES - 1)
    data.obs["label"] = data.obs["cell_type"]
    assert_array_equal(read_dataset(data.write_h5ad).labels, CLASSES - 1)


@pytest.mark.parametrize(
    ("key", "expected", "names"),
    [
        (None, COUNTS[:, :5], GENES[:5]),
        ("doubled", 2 * COUNTS[:, :5], GENES[:5]),
        ("layers/doubled", 2 * COUNTS[:, :5], GENES[:5]),
        ("raw", COUNTS, GENES),
        ("X_pca", COUNTS[:, :3] - 0.5, None),
        ("scores", COUNTS[:, :2], ["p", "q"]),
    ],
)
def test_key_selects_layer_raw_or_obsm_entry(read_dataset, key, expected, names):
    data = make_anndata()
    data.raw = data
    data = data[:, :5].copy()
    data.layers["doubled"] = 2 * data.X
    data.obsm["X_pca"] = COUNTS[:, :3] - 0.5
    data.obsm["scores"] = pd.DataFrame(COUNTS[:, :2], data.obs_names, ["p", "q"])
    data.uns["pca"] = {"components": np.ones((30, 30)), "seed": None}
    dataset = read_dataset(data.write_h5ad, key=key)
    assert_array_equal(sp.csr_array(dataset.samples).toarray(), expected)
    assert (dataset.ids.tolist(), dataset.layout.columns) == (BARCODES, names)


@pytest.mark.parametrize("convert", [sp.csr_matrix, np.array])
def test_like_matches_genes_by_name(read_dataset, read_layout, get_read_error, convert):
    data = make_anndata(convert)
    like = read_layout(data.write_h5ad, ignore_columns="CD4")
    dataset = read_dataset(data[:4, ::-1].copy().write_h5ad, like=like)
    assert_array_equal(sp.csr_array(dataset.samples).toarray(), np.delete(COUNTS[:4], 1, axis=1))
    error = get_read_error(data[:, :-2].copy().write_h5ad, like=like)
    assert error.startswith("missing_column") and "'LYZ'" in error


def test_like_without_names_matches_genes_by_position(read_dataset, read_layout):
    dataset = read_dataset(make_anndata().write_h5ad, like=read_layout(COUNTS + 0.5))
    assert_array_equal(dataset.samples.toarray(), COUNTS)


@pytest.mark.parametrize("n_genes", [3, 30])
def test_var_columns_do_not_transpose_or_label(read_dataset, n_genes):
    matrix = np.random.default_rng(0).random((30, n_genes))
    barcodes = [f"cell{index}" for index in range(30)]
    arrays = {
        "X": matrix,
        "obs/_index": barcodes,
        "var/gene_ids": [f"gene{index}" for index in range(n_genes)],
        "var/class": np.arange(n_genes) % 2,
    }
    dataset = read_dataset(make_hdf5(arrays))
    assert_array_equal(dataset.samples, matrix)
    assert (dataset.ids.tolist(), dataset.labels) == (barcodes, None)


def test_obs_columns_are_kept_in_source_table(read_dataset, directory):
    data = make_anndata()
    data.obs["CD4"], data.obs["diagnosis"] = True, ["a", "b"] * 15
    dataset = read_dataset(data.write_h5ad)
    dataset.save(directory)
    expected = {"id-1": "AAC1-1", "sample_id": "donor1", "cell_type": "B", "n_genes": 0}
    expected |= {"CD4-1": True, "diagnosis": "b"} | dict(zip(GENES, COUNTS[1], strict=True))
    first, second = SourceTable.open(directory).read_rows([0, 1])
    assert list(second.items()) == list(expected.items())
    assert (first["cell_type"], first["n_genes"], dataset.labels) == (None, None, None)


def test_transpose_raises_invalid_option(get_read_error):
    assert get_read_error(make_anndata().write_h5ad, transpose=True).startswith("invalid_option")
