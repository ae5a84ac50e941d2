"""Text columns: sentences and documents."""

import pyarrow as pa
import pyarrow.compute as pc

from loomsc_core.readers.columns.values import ColumnValues, Encoding, encode_dictionary
from loomsc_core.readers.tables import names, strings

_MAX_ANSWERS = 12  # So few phrases that repeat are the answers to a question, however long.
_SENTENCE_WORDS = 6
_PHRASE_WORDS = 3
_MAX_MEASURED_LENGTH = 80  # Characters that suffice to count `_SENTENCE_WORDS`.
# Scripts without spaces have about two characters to a word.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}|\p{Latin}\S*|\pL[^\s\p{Han}]*"


def _count_words(keys: pa.Array) -> pa.Array:
    return pc.count_substring_regex(pc.utf8_slice_codeunits(keys, 0, _MAX_MEASURED_LENGTH), _WORD)


def matches_column(column: ColumnValues) -> bool:
    """Whether the values are sentences, or phrases that rarely repeat."""
    is_varied = column.distinct_share > 0.5
    if not (is_varied or column.distinct_count > _MAX_ANSWERS):
        return False
    if column.compute_share(column.match(r"[!-~]*")) > 0.9:  # Single words, and quick to tell.
        return False
    word_count = column.compute_mean(_count_words)
    if names.is_text_name(column.hint):
        return word_count >= (1.5 if is_varied else _PHRASE_WORDS)
    return word_count >= (_PHRASE_WORDS if is_varied else _SENTENCE_WORDS)


def encode_values(column: ColumnValues) -> Encoding:
    """Return indices into the sorted texts, in Unicode's NFC form and without outer spaces."""
    is_present = column.is_present | strings.match_any(column.keys, ["none"])
    texts = pc.utf8_trim_whitespace(column.texts)
    if not strings.is_ascii(texts):
        texts = pc.replace_substring(pc.utf8_normalize(texts, "NFC"), "\xa0", " ")
    return encode_dictionary(texts, is_present)
