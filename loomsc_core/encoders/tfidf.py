"""Embeddings of texts from their words, which need no download."""

import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.compute.linalg import normalize_rows
from loomsc_core.encoders.counts import TermProjection, fit_term_projection
from loomsc_core.model.steps import Step
from loomsc_core.samples import Samples

_N_BUCKETS = 2**20  # Terms are hashed, so a model holds no vocabulary; few of them collide.
_N_AXES = 100  # Later axes follow single rare words.
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, whose words spaces do not delimit reliably.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# `\w` excludes combining marks, which are the vowels of the Indic scripts.
_TERM_PATTERN = re.compile(
    f"([{_UNSPACED}]+)|((?:[^\\W{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+)"
)


@dataclass
class TfidfEmbedder(Step):
    """Latent semantic analysis of a list of strings."""

    projection: TermProjection

    def __call__(self, texts: Sequence[str]) -> Tensor:
        return normalize_rows(self.projection(_count_terms(texts)))


def _split_terms(text: str) -> Iterator[str]:
    """Yield the words, and the character bigrams of scripts without spaces."""
    for unspaced, word in _TERM_PATTERN.findall(unicodedata.normalize("NFKC", text).casefold()):
        if word:
            yield word
        else:
            yield from (unspaced[i : i + 2] for i in range(max(1, len(unspaced) - 1)))


def _count_terms(texts: Sequence[str]) -> Samples:
    rows = [np.fromiter((zlib.crc32(x.encode()) for x in _split_terms(t)), int) for t in texts]
    offsets = np.cumsum([0, *map(len, rows)])
    entries = np.ones(offsets[-1]), np.concatenate(rows) % _N_BUCKETS, offsets
    counts = scipy.sparse.csr_array(entries, (len(texts), _N_BUCKETS))
    counts.sum_duplicates()
    return counts


def fit_tfidf_embedder(texts: Sequence[str], context: FitContext) -> TfidfEmbedder:
    """Fit the term weights and axes.

    Parameters
    ----------
    texts : Sequence[str]
        Distinct documents.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    TfidfEmbedder
        A step with at most 100 outputs.
    """
    counts = _count_terms(texts)
    # A term of one document relates it to no other, unless too few terms are shared to tell apart.
    is_shared = np.bincount(counts.indices) > 1
    if is_shared.sum() >= _N_AXES:
        counts.data *= is_shared[counts.indices]
    if not counts.nnz:  # The projection needs one term.
        counts = _count_terms(["empty"])
    projection = fit_term_projection(counts, "counts", context)
    return TfidfEmbedder(replace(projection, axes=projection.axes[:, :_N_AXES].contiguous()))
