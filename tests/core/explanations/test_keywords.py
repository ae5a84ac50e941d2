import numpy as np
import pytest

from loomsc_core.explanations import explain_clusters, explain_sample

LABELS = np.repeat([0, 1], 40)
# Per language: the separator, two topics, and words that both clusters use.
LANGUAGES = {
    "english": (" ", "Credit Card", "train ticket", "the my today problem help again new"),
    "german": (" ", "Überweisung", "Straße", "die der und heute nicht eine mit"),
    "hindi": (" ", "क्रिकेट", "राजनीति", "और है में आज नहीं एक के"),
    "chinese": ("", "信用卡", "火车票", "我的 今天 问题 帮助 没有 一个 可以"),
    "japanese": ("", "クレジット", "新幹線", "私の 今日 問題 です ない から ます"),
    "thai": ("", "ฟุตบอล", "อาหาร", "และ วันนี้ ไม่ ของ ที่ มี ใน"),
}


def generate_texts(separator, first_topic, second_topic, common_words):
    rng = np.random.default_rng(0)
    return [
        separator.join(rng.permutation([*rng.choice(common_words.split(), 4), topic]))
        for topic in np.array([first_topic, second_topic])[LABELS]
    ]


@pytest.mark.parametrize("language", LANGUAGES)
def test_topic_phrase_is_the_first_keyword(build_table, language):
    texts = generate_texts(*LANGUAGES[language])
    first, second = explain_clusters(build_table(body=("text", texts)), LABELS)
    for explanation, topic in zip((first, second), LANGUAGES[language][1:3], strict=True):
        keyword = explanation.top_features[0]
        assert (keyword.feature, keyword.column) == (topic.lower(), "body")
        assert (keyword.cluster_share, keyword.overall_share) == (1, 0.5)
        assert explanation.name.startswith(topic.lower())
        assert explanation.rule is None
    evidence = explain_sample({"body": texts[0]}, first, second)[0]
    assert (evidence.feature, evidence.favors) == (first.top_features[0].feature, "own")


def test_text_beside_columns_gives_keywords_and_a_rule(build_table):
    texts = [None, *generate_texts(*LANGUAGES["english"])[1:]]
    table = build_table(body=("text", texts), price=("numeric", 10 * LABELS + 5))
    explanation = explain_clusters(table, LABELS)[0]
    assert explanation.name == "low price, credit card"
    assert explanation.rule.text == "price <= 10"
    assert explain_clusters(table, LABELS, feature_weights={"body": 0})[0].name == "low price"


def test_phrases_span_neither_punctuation_nor_rows(build_table):
    table = build_table(body=("text", ["alpha. beta"] * 40 + ["gamma\x00"] * 40))
    assert [e.name for e in explain_clusters(table, LABELS)] == ["alpha, beta", "gamma"]


@pytest.mark.parametrize("text", [None, "", "?!", "same words"])
def test_texts_without_distinctive_words_give_plain_names(build_table, text):
    explanations = explain_clusters(build_table(body=("text", [text] * 80)), LABELS)
    assert [explanation.name for explanation in explanations] == ["Cluster 0", "Cluster 1"]
