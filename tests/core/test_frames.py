"""Data frames, records and strings through the estimator."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from loomsc_core import InputError, LoomSC

pandas = pytest.importorskip("pandas")


@pytest.fixture(scope="module")
def customers():
    rng, segments = np.random.default_rng(0), np.arange(300) % 3
    columns = {
        "customer_no": 5000 + rng.permutation(300),
        "age": rng.normal(25 + 20 * segments, 3).round(),
        "income": np.where(rng.random(300) < 0.1, np.nan, rng.lognormal(10 + segments, 0.2)),
        "plan": np.array(["free", "family", "business"])[segments],
        "region": rng.choice(["north", "south"], 300),
    }
    return pandas.DataFrame(columns), segments


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_mixed_frame_is_clustered_and_a_record_alone_gets_its_label(customers, library, tmp_path):
    frame, segments = customers
    module = pytest.importorskip(library)
    convert = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}[library]
    model = LoomSC().fit(getattr(module, convert)(frame.to_dict("list")))
    assert adjusted_rand_score(segments, model.labels_) == 1
    weights = dict(zip(model.feature_names_in_, model.feature_weights_, strict=True))
    assert weights == {"age": 1, "income": 1, "plan": 1, "region": 0}
    model.save(tmp_path / "model")
    loaded = LoomSC.load(tmp_path / "model")
    assert np.array_equal(loaded.predict(frame[frame.columns[::-1]]), model.labels_)
    record = frame.iloc[4].to_dict() | {"income": None, "region": "unseen"}
    assert loaded.predict([record]).tolist() == [model.labels_[4]]
    with pytest.raises(InputError, match="plan"):
        loaded.predict(frame.drop(columns="plan"))


def test_clusters_of_a_frame_get_exact_rules(customers):
    frame, _ = customers
    explanations = LoomSC(3).fit(frame).describe_clusters(frame)
    assert [(x.rule.precision, x.rule.recall) for x in explanations] == [(1, 1)] * 3


def test_list_of_strings_is_clustered_and_predicted():
    rng = np.random.default_rng(0)
    topics = [
        ["goal", "match", "team", "coach", "league", "striker"],
        ["oven", "flour", "butter", "dough", "sugar", "yeast"],
    ]
    texts = [" ".join(rng.choice(topics[index % 2], 7)) for index in range(80)]
    model = LoomSC(2, encoder="tfidf").fit(texts)
    assert adjusted_rand_score(np.arange(80) % 2, model.labels_) == 1
    assert model.predict(["butter and sugar"]).tolist() == [model.labels_[1]]
