"""Tables of mixed types: scaling, relevance, missing values and matching at predict."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from loomsc_core import LoomSC
from loomsc_core.errors import InputError
from loomsc_core.persistence import load_model, save_model
from loomsc_core.preprocessing.legacy import ColumnScaler
from loomsc_core.synthetic import union_of_subspaces
from tests.core.preprocessing.builders import compute_features, make_customers, make_table
from tests.core.reference import to_numpy


def score_features(features, classes):
    labels = KMeans(len(set(classes)), n_init=4, random_state=0).fit_predict(
        to_numpy(features.values)
    )
    return adjusted_rand_score(classes, labels)


def make_blobs(rng, row_count=300):
    classes = np.arange(row_count) % 3
    return 9 * np.eye(3)[classes] + rng.normal(size=(row_count, 3)), classes


def test_customer_table_keeps_only_dependent_columns(context, rng):
    columns, segments = make_customers(rng)
    features = compute_features(make_table(columns), context)
    assert features.feature_weights.tolist() == [1, 1, 1, 1, 0, 0, 0]
    assert features.source_columns.tolist() == [0, 1, 2, 3, 3, 3, 3]
    assert features.is_one_hot.tolist() == [False] * 3 + [True] * 4
    assert (features.kind, features.variant.scaling) == ("table", "standard")
    assert score_features(features, segments) > 0.85


def test_loaded_model_predicts_a_row_alone_as_in_a_batch(device, tmp_path):
    columns, _ = make_customers(np.random.default_rng(0), 400)
    columns["income"][::3], columns["plan"][::4] = np.nan, None
    model = LoomSC(4, device=device).fit(table := make_table(columns))
    model.save(tmp_path / "model")
    loaded = LoomSC.load(tmp_path / "model", device)
    assert loaded.feature_names_in_.tolist() == list(columns)
    assert np.array_equal(loaded.feature_weights_, model.feature_weights_)
    assert np.array_equal(loaded.predict(table), model.labels_)
    assert np.array_equal(LoomSC(**model.resolved_).fit(table).labels_, model.labels_)
    columns["plan"] = np.array([x and f" {x.upper()}" for x in columns["plan"]])
    columns["unused"] = np.zeros(len(table))
    for row in range(20):
        single = make_table({name: x[row : row + 1] for name, x in reversed(columns.items())})
        assert loaded.predict(single) == model.labels_[row]
    with pytest.raises(InputError, match=r"lacks 1 of .* 'age'"):
        loaded.predict(make_table({name: x for name, x in columns.items() if name != "age"}))
    with pytest.raises(InputError, match="'age' is categorical, but the model expects numeric"):
        loaded.predict(make_table(columns | {"age": columns["region"]}))


def test_unseen_category_equals_missing_value(context):
    columns, _ = make_customers(np.random.default_rng(0))
    (step,) = compute_features(make_table(columns), context).steps
    unseen, missing = (
        to_numpy(step(make_table(columns | {"plan": np.full(600, x, object)})))
        for x in ("enterprise", None)
    )
    assert np.array_equal(unseen, missing)


def test_rare_categories_share_one_feature(context):
    codes = np.array([f"code{index}" for index in range(3000)], object)
    codes[:2000] = np.tile(["a", "b"], 1000)
    features = compute_features(make_table({"code": codes}), context)
    assert features.values.shape[1] == 3


def test_arrays_and_numeric_tables_are_interchangeable_at_predict(device):
    samples, _ = make_blobs(np.random.default_rng(0))
    table = make_table(dict(zip("abc", samples.T, strict=True)))
    for training, other in ((samples, table), (table, samples)):
        model = LoomSC(3, device=device).fit(training)
        assert np.array_equal(model.predict(other), model.labels_)


def test_numbers_at_predict_match_categories_by_their_digits(device):
    codes = np.repeat([10115, 80331, 50667], [30, 20, 10])
    model = LoomSC(3, device=device).fit(make_table({"zip": codes.astype(str)}))
    assert np.array_equal(model.predict(codes[:, None]), model.labels_)


def test_missing_values_are_estimated_from_other_columns(context, rng):
    samples, _ = make_blobs(rng)
    samples = np.hstack([samples, 2 * samples[:, :1]])
    incomplete = samples.copy()
    incomplete[::5, 0] = np.nan
    (step,) = compute_features(incomplete, context).steps
    expected, actual = (to_numpy(step(x))[::5, 0] for x in (samples, incomplete))
    assert np.abs(actual - expected).mean() < 0.2 * expected.std()


def test_empty_column_and_empty_row_leave_other_labels_unchanged(device):
    samples, classes = make_blobs(np.random.default_rng(0))
    samples = np.column_stack([samples, np.full(300, np.nan)])
    samples[0] = np.nan
    model = LoomSC(3, device=device).fit(samples)
    assert adjusted_rand_score(classes[1:], model.labels_[1:]) == 1
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(samples), model.labels_)
    with pytest.raises(InputError, match=r"Row 0, column 1 .* infinity"):
        model.predict([[np.nan, np.inf, 0, 0]])


def test_model_without_imputer_rejects_missing_values(device, context, tmp_path):
    samples, _ = make_blobs(np.random.default_rng(0))
    fitted = LoomSC(3, device=device).fit(samples)
    fitted.save(path := tmp_path / "model")
    model = load_model(path, context.device)
    scaler = ColumnScaler(None, model.encoder[0].encoders[0].scale)
    save_model(replace(model, encoder=[scaler], allows_missing=False), path)
    assert np.array_equal(LoomSC.load(path, device).predict(samples), fitted.labels_)
    with pytest.raises(InputError, match="NaN"):
        LoomSC.load(path, device).predict([[np.nan, 0, 0]])


def test_only_a_long_tail_takes_a_logarithm(context, rng):
    noise = rng.normal(size=(1000, 4))
    samples = np.column_stack(
        [
            np.exp(noise[:, 0]),
            noise[:, 1] + 30 * (np.arange(1000) < 20),
            noise[:, 2] + 12 * (np.arange(1000) < 150),
            noise[:, 3],
        ]
    )
    features = compute_features(samples, context, scaling="standard")
    assert features.steps[0].encoders[0].log_indices == [0]
    rescaled = compute_features(samples * [1e-6, 3, 1e9, 0.1], context, scaling="standard")
    assert np.allclose(to_numpy(features.values), to_numpy(rescaled.values), atol=1e-4)
    assert features.steps[0](np.array([[-5.0] * 4, [0] * 4, [1e300] * 4])).isfinite().all()


@pytest.mark.parametrize(
    ("transform", "expected"),
    [(lambda x: x, "none"), (lambda x: x * [1, 1, 1, 8], "standard"), (np.exp, "standard")],
)
def test_auto_scaling_is_none_for_one_unit_without_skew(context, rng, transform, expected):
    samples = transform(rng.normal(size=(500, 4)))
    assert compute_features(samples, context).variant.scaling == expected


def test_dropped_column_passes_only_far_values(context, rng):
    samples, _ = make_blobs(rng)
    samples = np.column_stack([samples, rng.normal(0, 1000, 300), rng.integers(20, size=300)])
    samples[7, 3] = 20_000
    features = compute_features(samples, context)
    assert features.feature_weights.tolist() == [1, 1, 1, 0, 0]
    assert features.values[:, 3:].nonzero().tolist() == [[7, 0]]
    assert compute_features(samples, context, preset="paper").feature_weights.all()


def test_multimodal_column_is_kept_when_no_column_depends_on_another(context, rng):
    samples = np.column_stack([rng.normal(np.arange(200) % 2, 0.12), rng.normal(0, 3, 200)])
    assert compute_features(samples, context).feature_weights.tolist() == [1, 0]


def make_stripes(rng):
    """Diagonal lines, finer than the quantile bins, beside a gap in the first column."""
    first = rng.random(900)
    return np.column_stack([first + (first > 0.5), (16 * first + rng.normal(0, 0.01, 900)) % 1])


@pytest.mark.parametrize(
    "make_samples",
    [
        make_stripes,
        lambda rng: rng.normal(size=(500, 5)),
        lambda rng: np.column_stack([make_blobs(rng, 40)[0], rng.normal(size=40)]),
        lambda rng: union_of_subspaces(300, 10, n_features=100, noise=0.3, seed=1)[0],
    ],
    ids=["thin shape", "no relevant column", "few rows", "diffuse dependence"],
)
def test_no_column_is_dropped_where_the_test_has_no_power(context, rng, make_samples):
    assert compute_features(make_samples(rng), context).feature_weights.all()


def test_copies_count_toward_dependence_of_categories(device):
    rng = np.random.default_rng(0)
    codes = np.where(rng.random((3000, 3)) < 0.8, rng.integers(3, size=(3000, 1)), 0)
    codes = np.column_stack([codes, rng.integers(2, size=3000)]).astype(str)
    table = make_table(dict(zip("abcd", codes.T, strict=True)))
    assert LoomSC(3, device=device).fit(table).feature_weights_.tolist() == [1, 1, 1, 0]
    assert LoomSC(20, device=device).fit(table).feature_weights_.all()


def test_wide_unit_rows_are_an_embedding(context, rng):
    samples = rng.normal(size=(200, 128)) * rng.uniform(1, 2, (200, 1))
    assert compute_features(samples, context).kind == "table"
    samples /= np.linalg.norm(samples, axis=1, keepdims=True)
    assert compute_features(samples, context).kind == "embedding"
