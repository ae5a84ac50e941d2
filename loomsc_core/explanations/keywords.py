"""Keywords: the words and phrases of a text column that are specific to each cluster."""

from dataclasses import dataclass

import numpy as np

from loomsc_core.explanations.base import ClusteredSamples, Findings
from loomsc_core.explanations.contrasts import Contrast, is_significant
from loomsc_core.explanations.formatting import format_shares, truncate_text
from loomsc_core.explanations.schemas import MAX_TOP_FEATURES, KeywordFeature
from loomsc_core.explanations.strata import Strata
from loomsc_core.explanations.tokens import is_unspaced, join_tokens, normalize_text, split_tokens
from loomsc_core.samples import Array, TypedTable

_MAX_CHARACTERS = 600_000  # The budget of all text columns together.
_ROWS_PER_CLUSTER = 400  # More rows hardly change the order of the keywords.
_MAX_TEXT_LENGTH = 2000  # The start of a long document shows its topic.
_MIN_TEXT_LENGTH = 300  # To which the budget may cut a document.
_MAX_WORD_LENGTH = 30  # A longer token is a hash or an encoded blob.
_MIN_KEYWORD_ROWS = 2  # A word of one row says nothing about its cluster.
_MAX_PHRASE_WORDS = 3  # Longer phrases rarely repeat.
_MAX_PHRASE_CHARACTERS = 8  # In scripts without spaces, where each character is a token.
_CANDIDATES_PER_CLUSTER = 100  # Most are parts of one another.
_MIN_PHRASE_COVERAGE = 0.6  # A phrase replaces its part if it has this fraction of its score.
_MIN_RELATIVE_SCORE = 0.02  # Of the cluster's best keyword.
_ROW_SEPARATOR = "\x00"
# In other languages, the inverse class frequency alone suppresses function words.
_FUNCTION_WORD_TEXT = """
    a about after all also am an and any are as at be because been before being but by can can't
    could did didn't do does doesn't don't for from get got had has hasn't have haven't he her here
    him his how i i'd i'm i've if in into is isn't it it's its just like me my no not of on one or
    our please s said she should so some t than that the their them then there these they this those
    to too us use using very via was wasn't way we were what what's when where which while who why
    will with won't would you your
"""
_FUNCTION_WORDS = frozenset(_FUNCTION_WORD_TEXT.split())


@dataclass(frozen=True, slots=True)
class _Phrases:
    """Phrase i is `tokens[starts[i]:][:lengths[i]]`; row `rows[j]` contains phrase `items[j]`."""

    tokens: list[str]
    starts: Array
    lengths: Array
    rows: Array
    items: Array

    def get_tokens(self, item: int) -> list[str]:
        return self.tokens[self.starts[item] : self.starts[item] + self.lengths[item]]


def explain_keywords(data: ClusteredSamples) -> list[Findings]:
    """Return the keywords of each cluster, for each text column."""
    if not isinstance(table := data.samples, TypedTable):
        return []
    indices = [
        index
        for index, column in enumerate(table.columns)
        if column.type == "text" and data.is_feature_used(column.name)
    ]
    findings = []
    for index in indices:
        name = table.columns[index].name
        dictionary = table.dictionaries[name]
        lengths = [len(text) for text in dictionary[:: 1 + len(dictionary) // 100].tolist()]
        mean_length = 1 + int(np.minimum(lengths, _MAX_TEXT_LENGTH).sum() / max(1, len(lengths)))
        row_budget = _MAX_CHARACTERS // len(indices) // mean_length
        strata = data.strata.draw_subsample(
            min(row_budget, _ROWS_PER_CLUSTER * len(data.strata.sizes))
        )
        # With many clusters, the minimum of rows per cluster exceeds the budget.
        max_length = _MAX_TEXT_LENGTH
        if len(strata.rows) > 2 * row_budget:
            max_length = max(_MIN_TEXT_LENGTH, 2 * mean_length * row_budget // len(strata.rows))
        texts = [
            str(dictionary[int(cell)])[:max_length] if cell == cell else ""
            for cell in table.values[strata.rows, index].tolist()
        ]
        findings.append(Findings(_find_keywords(texts, strata, name), strata.sample_size))
    return findings


def _find_keywords(texts: list[str], strata: Strata, column: str) -> list[list[KeywordFeature]]:
    """Rank phrases by class-based tf-idf.

    The term frequency is the share of a cluster's rows that contain the phrase, minus that of the
    other rows. The inverse frequency counts the clusters that use the phrase, whatever their size.
    """
    phrases = _count_phrases(texts)
    shares = Contrast.from_occurrences(strata, phrases.rows, phrases.items)
    peaks = np.zeros(len(phrases.starts))
    np.maximum.at(peaks, shares.items, shares.inside)
    class_frequencies = np.bincount(shares.items, shares.inside)[shares.items] / peaks[shares.items]
    row_counts = strata.counts[shares.codes]
    scores = shares.inside - shares.outside
    scores *= is_significant(scores, shares.compute_standard_errors(strata))
    scores *= np.round(shares.inside * row_counts) >= np.minimum(_MIN_KEYWORD_ROWS, row_counts)
    scores *= 1 - np.log(class_frequencies) / np.log(np.count_nonzero(strata.sizes))
    features = []
    for pairs in shares.select_top_pairs(strata, scores, _CANDIDATES_PER_CLUSTER):
        candidates = {" ".join(phrases.get_tokens(shares.items[pair])): pair for pair in pairs}
        selected = _select_phrases({text: scores[pair] for text, pair in candidates.items()})
        keywords = []
        for text, score in selected.items():
            keyword, pair = join_tokens(text.split(" ")), candidates[text]
            cluster_share, overall_share = shares.inside[pair], min(1.0, shares.overall[pair])
            keywords.append(
                KeywordFeature(
                    feature=keyword,
                    column=truncate_text(column),
                    description=f'"{keyword}": {format_shares(cluster_share, overall_share)}',
                    score=round(score, 4),
                    cluster_share=cluster_share,
                    overall_share=overall_share,
                )
            )
        features.append(keywords)
    return features


def _count_phrases(texts: list[str]) -> _Phrases:
    """Find the words, and the phrases that occur at least twice and span no punctuation."""
    corpus = "".join(text.replace(_ROW_SEPARATOR, " ") + _ROW_SEPARATOR for text in texts)
    tokens = split_tokens(normalize_text(corpus))
    # A sorted vocabulary makes the order of tied keywords independent of the order of the rows.
    vocabulary = {token: code for code, token in enumerate(sorted(set(tokens)))}
    codes = np.fromiter(map(vocabulary.__getitem__, tokens), np.int64, len(tokens))
    token_rows = np.cumsum(codes == vocabulary[_ROW_SEPARATOR])
    is_word = np.array([t[0].isalnum() and len(t) <= _MAX_WORD_LENGTH for t in vocabulary])[codes]
    is_content = np.array([t not in _FUNCTION_WORDS and not t.isdigit() for t in vocabulary])[codes]
    is_character = np.array([not t.isascii() and is_unspaced(t) for t in vocabulary])[codes]
    is_letter = np.array([len(t) == 1 and t.isascii() for t in vocabulary])[codes]

    starts = np.flatnonzero(is_word & is_content)
    keys, phrase_count = codes[starts], 0
    parts: list[tuple[Array, ...]] = []
    for length in range(1, _MAX_PHRASE_CHARACTERS + 1):
        _, items, counts = np.unique(keys, return_inverse=True, return_counts=True)
        phrase_starts = np.zeros(len(counts), np.int64)
        phrase_starts[items] = starts
        is_repeated = counts[items] > 1
        is_keyword = is_content[starts + length - 1] & (
            is_repeated if length > 1 else ~is_letter[starts]
        )
        occurrences = np.sort(items[is_keyword] * len(texts) + token_rows[starts[is_keyword]])
        occurrences = occurrences[np.diff(occurrences, prepend=-1) > 0]
        row_items, rows = np.divmod(occurrences, len(texts))
        parts.append((phrase_starts, np.full(len(counts), length), rows, row_items + phrase_count))
        phrase_count += len(counts)
        # The corpus ends with a separator, so the token after a word exists.
        following = starts + length
        is_extended = is_repeated & is_word[following]
        is_extended &= is_character[following] == is_character[starts]
        is_extended &= is_character[starts] | (length < _MAX_PHRASE_WORDS)
        starts, keys = (
            starts[is_extended],
            (items * len(vocabulary) + codes[following])[is_extended],
        )
        if not len(starts):
            break
    return _Phrases(tokens, *map(np.concatenate, zip(*parts, strict=True)))


def _select_phrases(scores: dict[str, float]) -> dict[str, float]:
    """Return the best phrases that share no token, each with the score of its best part.

    `scores` is in descending order, and its keys are tokens joined by spaces.
    """
    selected: dict[str, float] = {}
    used_stems: set[str] = set()
    min_score = _MIN_RELATIVE_SCORE * max(scores.values(), default=0)
    for text, score in scores.items():
        if len(selected) == MAX_TOP_FEATURES or score < min_score:
            break
        if not used_stems.isdisjoint(_list_stems(text)):
            continue
        extensions = [
            other
            for other, other_score in scores.items()
            if other_score >= _MIN_PHRASE_COVERAGE * score
            and f" {text} " in f" {other} "
            and used_stems.isdisjoint(_list_stems(other))
        ]
        phrase = max(extensions, key=len)
        selected[phrase] = score
        used_stems.update(_list_stems(phrase))
    return selected


def _list_stems(text: str) -> list[str]:
    """Return the content tokens without a plural suffix, so that "card" also covers "cards"."""
    tokens = (token for token in text.split(" ") if token not in _FUNCTION_WORDS)
    return [token.removesuffix("'s").removesuffix("s") for token in tokens]
