import io

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

GENES = [f"gene{index}" for index in range(30)]


@pytest.fixture
def genes(frame):
    return frame.set_axis(pd.Index(GENES, name="gene"))


@pytest.mark.parametrize(
    "save", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet, lambda f: f.assign(note="x").to_csv()]
)
def test_transpose_swaps_ids_and_feature_names(read_dataset, genes, values, save):
    dataset = read_dataset(save(genes), transpose="true")
    assert_array_equal(dataset.samples, values.T)
    assert (dataset.ids.tolist(), dataset.layout.columns) == (["a", "b", "c"], GENES)


def test_like_matches_transposed_features_by_name_in_either_orientation(
    read_dataset, read_layout, genes, values
):
    like = read_layout(genes.to_csv(), transpose="true")
    for content in (genes[["b"]][::-1].to_csv(), genes[["b"]].T.to_json(orient="records")):
        assert_array_equal(read_dataset(content, like=like).samples, values.T[1:2])


def test_transpose_takes_column_options_for_samples_and_a_row_as_labels(read_dataset, genes):
    genes.loc["batch"] = [2, 1, 2]
    dataset = read_dataset(
        genes.to_csv(), transpose="true", ignore_columns="c", label_column="batch"
    )
    assert (dataset.samples.shape, dataset.labels.tolist()) == ((2, 30), [1, 0])


def test_transposed_table_with_text_in_a_sample_raises(get_read_error, genes):
    message = get_read_error(genes.to_csv() + "gene30,1,ND,2\n", transpose="true")
    assert message.startswith("not_a_number: Line 32, column 'b'")


def test_transpose_applies_to_dense_and_sparse_arrays(read_dataset, values):
    dataset = read_dataset(values, transpose="true")
    assert_array_equal(dataset.samples, values.T)
    assert_array_equal(read_dataset(values[:, :1], like=dataset.layout).samples, values.T[:1])
    square = np.ascontiguousarray(values[:3])
    assert_array_equal(read_dataset(square, transpose="true").samples, square.T)
    sp.save_npz(file := io.BytesIO(), sp.csr_array(values))
    assert_array_equal(read_dataset(file.getvalue(), transpose="true").samples.toarray(), values.T)
