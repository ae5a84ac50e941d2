import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal


@pytest.mark.parametrize("n_rows", [1, 2, 30])
@pytest.mark.parametrize(
    "form",
    [
        lambda f: f.to_csv(index=False),
        lambda f: f[["c", "b", "a"]].rename(columns=str.upper).assign(d=1.5).to_csv(),
        lambda f: f.to_csv(index=False, header=False),
        lambda f: f.drop(columns="label").to_csv(index=False, header=False),
        lambda f: f[["a", "b", "c"]].to_csv(index=False, header=False),
        lambda f: f[["b", "c", "a"]].to_parquet(),
        lambda f: f.to_json(orient="records", lines=True),
        lambda f: f[["a", "b", "c"]].to_numpy(),
        lambda f: json.dumps({"samples": f[["a", "b", "c"]].to_numpy().tolist()}),
    ],
)
def test_like_selects_same_features_in_same_order(
    read_dataset, read_layout, labeled_frame, values, form, n_rows
):
    like = read_layout(labeled_frame.to_csv(index=False))
    assert_array_equal(
        read_dataset(form(labeled_frame[:n_rows]), like=like).samples, values[:n_rows]
    )


def test_like_finds_id_and_label_columns_by_name(read_dataset, read_layout, labeled_frame):
    renamed = labeled_frame.rename(columns={"id": "ring", "label": "bird"})
    like = read_layout(renamed.to_csv(index=False), id_column="ring", label_column="bird")
    dataset = read_dataset(renamed.iloc[:2, ::-1].to_csv(index=False), like=like)
    assert (dataset.ids.tolist(), dataset.labels.tolist()) == (["Größe 000", "Größe 001"], [0, 1])


@pytest.mark.parametrize("header", [True, False])
def test_like_keeps_consecutive_integer_feature(read_dataset, read_layout, frame, header):
    like = read_layout(frame.to_csv(index=False, header=header))
    consecutive = frame.assign(a=range(30), c=np.arange(30) // 10)
    dataset = read_dataset(consecutive.to_csv(index=False, header=header), like=like)
    assert_array_equal(dataset.samples, consecutive)


def test_like_keeps_required_feature_named_as_label(read_dataset, read_layout, values):
    dataset = read_dataset("id,y,index,c\n7,1,2,3\n", like=read_layout(values))
    assert (dataset.samples.tolist(), dataset.ids.tolist()) == ([[1, 2, 3]], ["7"])


def test_like_reuses_selected_positions(read_dataset, read_layout, values):
    like = read_layout(values, columns="2,0")
    assert_array_equal(read_dataset(values[:1], like=like).samples, values[:1, [2, 0]])


def test_like_matches_vector_by_name_or_length(read_dataset, read_layout, values):
    frame = pd.DataFrame({"u": list(values), "v": list(-values)})
    like = read_layout(frame.to_parquet(), columns="v")
    assert_array_equal(read_dataset(frame[:1].to_parquet(), like=like).samples, -values[:1])
    assert_array_equal(read_dataset(values[0], like=like).samples, values[:1])


def test_like_reuses_image_order(read_dataset, read_layout, images):
    square = images[:, :, :10, 0]
    flat = square.transpose(0, 2, 1).reshape(12, -1)
    like = read_layout(flat, image_shape="10x10", image_order="column")
    for content in (flat[:1], square[:1], square[0], flat[:1].astype(float)):
        samples = read_dataset(content, like=like).samples
        assert samples.dtype == np.uint8
        assert_array_equal(samples, square[:1])


def test_like_with_incompatible_file_raises_specific_error(
    get_read_error, read_layout, frame, values
):
    like = read_layout(frame.to_csv(index=False))
    assert "fitted on: 'b'" in get_read_error(frame.drop(columns="b").to_csv(), like=like)
    assert get_read_error(values[:, :2], like=like).startswith("shape_mismatch")
    assert get_read_error("a,b,c\n1,x,3\n", like=like).startswith(
        "not_a_number: Line 2, column 'b'"
    )
    assert get_read_error("a,b,c\n1,,3\n", like=like, missing="error").startswith(
        "missing_value: Line 2, column 'b'"
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b,c\n1,,3\n", [[1, np.nan, 3]]),
        ("1,2,\n", [[1, 2, np.nan]]),
        ("a,b,c\nNA,NA,NA\n", [[np.nan] * 3]),
        ("c,b,a\n1,,3\n,,6\n", [[3, np.nan, 1], [6, np.nan, np.nan]]),
        ('[{"a": 1, "b": null, "c": 3}]', [[1, np.nan, 3]]),
        ("[[1, null, 3]]", [[1, np.nan, 3]]),
        (np.array([[1, np.nan, 3]]), [[1, np.nan, 3]]),
        (pd.DataFrame({"a": [1], "b": [None], "c": [3]}).to_parquet, [[1, np.nan, 3]]),
    ],
)
@pytest.mark.parametrize("training_content", ["a,b,c\n1,2,3\n4,9,6\n", "1.5,2,3\n4,9,6\n"])
def test_like_inherits_missing_mean_and_keeps_nan(
    read_dataset, read_layout, get_warning_codes, training_content, content, expected
):
    like = read_layout(training_content, missing="mean")
    if not like.columns and str(content).startswith("c,b,a"):
        expected = np.fliplr(expected)
    dataset = read_dataset(content, like=like)
    assert_array_equal(dataset.samples, expected)
    assert dataset.reading.n_filled == np.isnan(expected).sum()
    assert get_warning_codes(dataset) == ["missing_filled"]


def test_like_with_missing_error_overrides_inherited_mean(get_read_error, read_layout, values):
    like = read_layout(values, missing="mean")
    assert get_read_error("1,,3\n", like=like, missing="error").startswith("missing_value")
