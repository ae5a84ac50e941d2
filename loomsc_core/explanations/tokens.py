"""Tokens of text in any script."""

import re
import unicodedata

# Scripts written without spaces: Thai, Lao, Myanmar, Khmer, Hiragana and Han.
_UNSPACED_PATTERN = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u309f\u3400-\u9fff]"
)


def is_unspaced(character: str) -> bool:
    """Return whether `character` belongs to a script that has no spaces between words."""
    return _UNSPACED_PATTERN.match(character) is not None


def normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().replace("’", "'")


def split_tokens(text: str) -> list[str]:
    """Split normalized `text` into words, characters of unspaced scripts, and punctuation."""
    characters = "" if text.isascii() else sorted(set(text))
    # `\w` excludes combining marks, which are the vowels of Indic scripts.
    marks = "".join(c for c in characters if unicodedata.category(c).startswith("M"))
    unspaced = "".join(c for c in characters if c.isalpha() and is_unspaced(c))
    letter = rf"[^\W{unspaced}]"
    word = rf"{letter}(?:{letter}|[{marks}])*" if marks else f"{letter}+"
    character = rf"\S[{marks}]*" if marks else r"\S"
    return re.findall(rf"{word}(?:['-]{word})*|{character}", text)


def join_tokens(tokens: list[str]) -> str:
    return ("" if any(is_unspaced(token[0]) for token in tokens) else " ").join(tokens)


def contains_phrase(text: str, phrase: str) -> bool:
    """Return whether normalized `text` contains `phrase` as whole tokens."""
    if phrase.isascii() and text.isascii() and phrase.split(" ")[0] not in text:
        return False
    return f" {' '.join(split_tokens(phrase))} " in f" {' '.join(split_tokens(text))} "
