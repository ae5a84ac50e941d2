"""Text columns. The tests of meaning download the default English network."""

import json
import pickle

import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from loomsc_core import LoomSC
from loomsc_core.encoders import sentences
from loomsc_core.errors import LoomError
from tests.core.preprocessing.builders import compute_features, make_table
from tests.core.reference import to_numpy

TOPICS = [
    "refund invoice payment charge billing receipt price discount",
    "password login account username authentication locked reset email",
    "parcel delivery courier shipping tracking warehouse package address",
]
UNSPACED_TOPICS = [
    "退款 发票 付款 账单 收据 价格 折扣 费用",
    "密码 登录 用户 验证 锁定 重置 邮箱 注册",
    "包裹 快递 运输 物流 仓库 地址 配送 签收",
]


def make_texts(count=120, topics=TOPICS, separator=" "):
    rng, classes = np.random.default_rng(0), np.arange(count) % 3
    words = (rng.choice(topics[x].split(), rng.integers(5, 9), replace=False) for x in classes)
    return np.array([separator.join(["the", *x]) for x in words], object), classes


def make_text_table(texts, **columns):
    return make_table({"text": texts} | columns, text_names=["text"])


def score_features(features, classes):
    model = KMeans(len(set(classes)), n_init=4, random_state=0)
    return adjusted_rand_score(classes, model.fit_predict(to_numpy(features.values)))


def save_network(directory, seed=0, pooling=None):
    """A real, tiny text model with random weights."""
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", *" ".join(TOPICS).split()]
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
    )
    with torch.device("cpu"), torch.random.fork_rng():
        torch.manual_seed(seed)
        (network := transformers.BertModel(config).eval()).save_pretrained(directory)
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    tokenizer.save_pretrained(directory)
    if pooling:
        (directory / "1_Pooling").mkdir()
        (directory / "1_Pooling/config.json").write_text(json.dumps(pooling))
    return network, tokenizer


@pytest.fixture
def embedded_texts(tmp_path, monkeypatch):
    """Configure the tiny network, and record the texts that it embeds."""

    def record_texts(self, texts):
        recorded.extend(text for text in texts if text != sentences._PROBE_TEXT)
        return embed_texts(self, texts)

    recorded, embed_texts = [], sentences._Network.embed_texts
    save_network(tmp_path / "network")
    monkeypatch.setenv("LOOMSC_TEXT_MODEL", str(tmp_path / "network"))
    monkeypatch.setattr(sentences._Network, "embed_texts", record_texts)
    return recorded


@pytest.mark.parametrize("encoder", ["auto", "tfidf"])
def test_loaded_model_predicts_a_text_alone_as_in_a_batch(device, encoder, tmp_path):
    texts, classes = make_texts()
    texts[0] = None
    model = LoomSC(3, encoder=encoder, device=device).fit(table := make_text_table(texts))
    assert adjusted_rand_score(classes[1:], model.labels_[1:]) == 1
    assert model.resolved_["encoder"] == {"auto": "pretrained"}.get(encoder, encoder)
    model.save(tmp_path / "model")
    for loaded in (LoomSC.load(tmp_path / "model", device), pickle.loads(pickle.dumps(model))):
        labels = [loaded.predict(make_text_table(texts[[row]]))[0] for row in range(6)]
        assert labels == model.labels_[:6].tolist()
    assert np.array_equal(LoomSC(**model.resolved_).fit(table).labels_, model.labels_)


def test_long_document_is_judged_by_its_whole_length(context):
    embedder = sentences.load_sentence_embedder(["this is the text"], context.device)
    header, body = (f"{topic} " for topic in TOPICS[:2])
    embeddings = to_numpy(embedder([header * 20 + body * 20_000, header * 10, body * 10]))
    assert embeddings[0] @ embeddings[2] > embeddings[0] @ embeddings[1] + 0.2


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        (None, lambda states: states.mean(0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_max_tokens": False}, lambda x: x[0]),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
        ({"pooling_mode_max_tokens": True}, lambda states: states.amax(0)),
    ],
)
def test_padded_batch_equals_checkpoint_pooling(context, pooling, pool, tmp_path, monkeypatch):
    network, tokenizer = save_network(tmp_path, pooling=pooling)
    monkeypatch.setenv("LOOMSC_TEXT_MODEL", str(tmp_path))
    texts = ["refund", TOPICS[1], "", "the parcel"]
    actual = sentences.load_sentence_embedder(texts, context.device)(texts).cpu()
    for text, embedding in zip(texts, actual, strict=True):
        with torch.device("cpu"):
            expected = pool(network(**tokenizer(text, return_tensors="pt")).last_hidden_state[0])
        assert torch.allclose(embedding, expected / expected.norm(), atol=1e-4)


def test_each_distinct_text_is_embedded_once_across_fits(device, embedded_texts, monkeypatch):
    monkeypatch.setattr("loomsc_core.validation._MAX_LANDMARKS", 50)
    texts, cache = make_texts()[0].repeat(2), {}
    table = make_text_table(texts, amount=np.arange(240))
    first = LoomSC(3, device=device).fit(table, embedding_cache=cache)
    second = LoomSC(3, device=device).fit(table, embedding_cache=cache)
    LoomSC(4, random_state=1, device=device).fit(table, embedding_cache=cache)
    assert sorted(embedded_texts) == sorted(set(texts))
    assert np.array_equal(first.confidence_, second.confidence_)


def test_other_or_absent_network_is_rejected(device, embedded_texts, tmp_path, monkeypatch):
    table = make_text_table(make_texts(30)[0])
    LoomSC(3, device=device).fit(table).save(tmp_path / "model")
    save_network(tmp_path / "other", seed=1)
    monkeypatch.setenv("LOOMSC_TEXT_MODEL", str(tmp_path / "other"))
    with pytest.raises(LoomError, match="another pretrained network than LOOMSC_TEXT_MODEL"):
        LoomSC.load(tmp_path / "model", device).predict(table)
    monkeypatch.setenv("LOOMSC_TEXT_MODEL", str(tmp_path))
    with pytest.raises(LoomError, match="encoder=tfidf"):
        LoomSC(3, device=device).fit(table)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["How do I reset my password?", "Card declined", "The café is closed"], True),
        (["Ich kann mich nicht in meinem Konto anmelden", "Was kostet das?"], False),
        (["Het pakket is niet op tijd in de winkel of thuis bezorgd door de koerier"], False),
        (["我的包裹还没有到"], False),
        (["Where is my parcel?"] * 8 + ["¿Dónde está mi paquete?"] * 2, False),
    ],
)
def test_only_english_texts_select_the_english_network(texts, expected):
    assert sentences.is_english(texts) == expected


def test_tfidf_separates_topics_in_a_script_without_spaces(context):
    texts, classes = make_texts(topics=UNSPACED_TOPICS, separator="")
    features = compute_features(make_text_table(texts), context, encoder="tfidf")
    assert features.kind == "embedding"
    assert score_features(features, classes) == 1


@pytest.mark.parametrize("texts", [["!", "?", "..."], ["one", "two", "three"], [None, None, "a"]])
def test_tfidf_of_texts_without_shared_terms_is_finite(context, texts):
    table = make_text_table(np.array(texts, object))
    assert compute_features(table, context, encoder="tfidf").values.isfinite().all()


def test_text_and_other_columns_both_decide_clusters(context, rng):
    (texts, topics), groups = make_texts(240), np.arange(240) % 2
    columns = {"amount": rng.normal(5000 * groups, 500), "channel": rng.choice(["a", "b"], 240)}
    features = compute_features(make_text_table(texts, **columns), context, encoder="tfidf")
    assert (features.kind, features.feature_weights.tolist()) == ("table", [1, 1, 0])
    assert score_features(features, 2 * topics + groups) > 0.95
