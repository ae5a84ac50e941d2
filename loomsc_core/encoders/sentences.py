"""Embeddings of texts from a pretrained sentence encoder."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from loomsc_core.compute.devices import get_chunk_size
from loomsc_core.compute.linalg import normalize_rows
from loomsc_core.encoders.hub import load_module, make_unavailable_error, verify_probe
from loomsc_core.model.steps import Step

_SETTING = "LOOMSC_TEXT_MODEL"
_ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_REMEDY = (
    f"It is downloaded from the Hugging Face hub on first use; without access, set {_SETTING} to "
    "the directory of a sentence encoder. encoder=tfidf needs no download."
)
_PROBE_TEXT = "A fixed sentence with 2 clauses, which identifies the network."
_WINDOW_TOKENS = 128  # The length on which sentence encoders are commonly trained.
_MAX_WINDOWS = 6  # Bounds the time per document.
_WINDOW_CHARACTERS = 4 * _WINDOW_TOKENS  # About one window of English.
_TOKEN_ELEMENTS = 2048  # Working memory per token.
_TOKENIZED_TEXTS = 4096  # Per block, which is sorted by length.

# Frequent in English, and not words of other widely used languages.
_ENGLISH_WORDS = re.compile(
    r"\b(the|and|to|for|with|from|my|you|it|that|this|how|what|why|not|are|have|can|when|at|by)\b"
)
_MIN_ENGLISH_WORD_FRACTION = 0.04  # Of the words of an English text, which averages 0.2.
_MIN_DECIDABLE_WORDS = 12  # A shorter English text often has none of those words.
_MIN_FOREIGN_LETTER_FRACTION = 0.02  # Of the characters; loanwords and names have fewer accents.
_MIN_ENGLISH_TEXTS, _MAX_FOREIGN_TEXTS = 0.4, 0.05  # Fractions that select the English model.
_INSPECTED_TEXTS, _INSPECTED_CHARACTERS = 1000, 1000


def _pool_first_token(states: Tensor, mask: Tensor) -> Tensor:
    return states[:, 0]


def _pool_last_token(states: Tensor, mask: Tensor) -> Tensor:
    return states.take_along_dim(mask.sum(1, keepdim=True) - 1, 1)[:, 0]


def _pool_maximum(states: Tensor, mask: Tensor) -> Tensor:
    return states.masked_fill(~mask, -torch.inf).amax(1)


def _pool_mean(states: Tensor, mask: Tensor) -> Tensor:
    return (states * mask).sum(1) / mask.sum(1)


# By the names in sentence-transformers' pooling configuration.
_POOLINGS = {"cls": _pool_first_token, "lasttoken": _pool_last_token, "max": _pool_maximum}


@dataclass(frozen=True)
class _Network:
    module: Any
    tokenizer: Any
    pool: Callable[[Tensor, Tensor], Tensor]

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """Return each text's unit embedding: the mean of its windows', weighted by length."""
        windows = self._split_windows(texts)
        tokens = [window for text_windows in windows for window in text_windows]
        order = sorted(range(len(tokens)), key=lambda index: -len(tokens[index]))
        batches = _split_batches([tokens[index] for index in order], self.module.device)
        pooled = torch.cat([self._embed_windows(batch) for batch in batches])
        # A gather and a sum are deterministic on a GPU; the last row pads the short texts.
        pooled = torch.cat([pooled, torch.zeros_like(pooled[:1])])
        counts = np.array([len(text_windows) for text_windows in windows])
        indices = np.full((len(texts), counts.max()), -1)
        indices[np.arange(counts.max()) < counts[:, None]] = np.argsort(order)
        return normalize_rows(pooled[torch.as_tensor(indices, device=pooled.device)].sum(1))

    def _split_windows(self, texts: Sequence[str]) -> list[list[list[int]]]:
        """Return the tokens of at most `_MAX_WINDOWS` windows over the whole of each text."""
        encoded = self.tokenizer(
            [_excerpt_text(text) for text in texts],
            truncation=True,
            max_length=min(_WINDOW_TOKENS, self.tokenizer.model_max_length),
            return_overflowing_tokens=True,
        )
        windows: list[list[list[int]]] = [[] for _ in texts]
        owners = encoded["overflow_to_sample_mapping"]
        for index, tokens in zip(owners, encoded["input_ids"], strict=True):
            windows[index].append(tokens or [0])
        return [
            [x[i] for i in np.linspace(0, len(x) - 1, min(len(x), _MAX_WINDOWS), dtype=int)]
            for x in windows
        ]

    def _embed_windows(self, windows: list[list[int]]) -> Tensor:
        lengths = np.array([len(window) for window in windows])
        is_token = np.arange(lengths.max()) < lengths[:, None]
        padded = np.full(is_token.shape, self.tokenizer.pad_token_id or 0)
        padded[is_token] = np.concatenate(windows)
        tokens, mask = (torch.as_tensor(x, device=self.module.device) for x in (padded, is_token))
        states = self.module(input_ids=tokens, attention_mask=mask.long()).last_hidden_state
        return normalize_rows(self.pool(states, mask[..., None])) * mask.sum(1, keepdim=True)


def _excerpt_text(text: str) -> str:
    """Return evenly spaced spans of a long text, so that tokenizing takes bounded time."""
    if len(text) <= _MAX_WINDOWS * _WINDOW_CHARACTERS:
        return text
    starts = np.linspace(0, len(text) - _WINDOW_CHARACTERS, _MAX_WINDOWS, dtype=int)
    return " ".join(text[start : start + _WINDOW_CHARACTERS] for start in starts)


def _split_batches(windows: list[list[int]], device: torch.device) -> Iterator[list[list[int]]]:
    """Split windows of descending length into batches of about equal token count."""
    start = 0
    while start < len(windows):
        stop = start + get_chunk_size(_TOKEN_ELEMENTS * len(windows[start]), device)
        yield windows[start:stop]
        start = stop


@dataclass
class SentenceEmbedder(Step):
    """Embed a list of strings with the network that the operator configured."""

    probe: Tensor  # The embedding of a fixed text, to detect that the network has changed.
    is_multilingual: bool  # Selects among the two defaults.

    def __post_init__(self) -> None:
        self._verified_name: str | None = None

    def __call__(self, texts: Sequence[str]) -> Tensor:
        name = get_model_name(self.is_multilingual)
        network = _load_network(name, self.probe.device)
        if name != self._verified_name:
            verify_probe(network.embed_texts([_PROBE_TEXT]), self.probe, _SETTING)
            self._verified_name = name
        starts = range(0, len(texts), _TOKENIZED_TEXTS)
        return torch.cat([network.embed_texts(texts[i : i + _TOKENIZED_TEXTS]) for i in starts])


def load_sentence_embedder(texts: Sequence[str], device: torch.device) -> SentenceEmbedder:
    """Load the network that suits the language of `texts`, unless the operator named one."""
    is_multilingual = not is_english(texts)
    network = _load_network(get_model_name(is_multilingual), device)
    return SentenceEmbedder(network.embed_texts([_PROBE_TEXT]), is_multilingual)


def get_model_name(is_multilingual: bool) -> str:
    """Return the operator's network, or the default for the language."""
    return os.environ.get(_SETTING) or (_MULTILINGUAL_MODEL if is_multilingual else _ENGLISH_MODEL)


def is_english(texts: Sequence[str]) -> bool:
    """Return whether many of the texts are evidently English, and nearly none evidently is not."""
    inspected = texts[:: max(1, len(texts) // _INSPECTED_TEXTS)]
    n_english = n_foreign = 0
    for text in (x[:_INSPECTED_CHARACTERS].lower() for x in inspected):
        n_words, n_letters = len(text.split()), sum(x.isalpha() and not x.isascii() for x in text)
        if len(_ENGLISH_WORDS.findall(text)) > _MIN_ENGLISH_WORD_FRACTION * n_words:
            n_english += 1
        elif n_words >= _MIN_DECIDABLE_WORDS or n_letters > _MIN_FOREIGN_LETTER_FRACTION * len(
            text
        ):
            n_foreign += 1
    n_texts = len(inspected)
    return n_english >= _MIN_ENGLISH_TEXTS * n_texts and n_foreign <= _MAX_FOREIGN_TEXTS * n_texts


@lru_cache(maxsize=2)
def _load_network(name: str, device: torch.device) -> _Network:
    module, _ = load_module(name, device, _REMEDY)
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise make_unavailable_error("has no tokenizer", _REMEDY) from error
    return _Network(module, tokenizer, _read_pooling(name))


def _read_pooling(name: str) -> Callable[[Tensor, Tensor], Tensor]:
    """Return the pooling that the checkpoint declares; by default, the mean."""
    from transformers.utils.hub import cached_file

    try:
        config = json.loads(Path(str(cached_file(name, "1_Pooling/config.json"))).read_bytes())
    except OSError:
        return _pool_mean
    # The mode is a string in new files, and a flag such as pooling_mode_cls_token in older ones.
    modes = [key.split("_")[2] for key, x in config.items() if "pooling_mode_" in key and x]
    return _POOLINGS.get(str(config.get("pooling_mode") or "".join(modes)), _pool_mean)
