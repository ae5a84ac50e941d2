"""The encoder of a text column, alone or beside other columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.embedding_cache import EmbeddingCache
from loomsc_core.encoders.hub import get_cached_embeddings
from loomsc_core.encoders.sentences import get_model_name, load_sentence_embedder
from loomsc_core.encoders.tfidf import fit_tfidf_embedder
from loomsc_core.model.steps import Step
from loomsc_core.preprocessing.columns import (
    ColumnEncoder,
    DictionaryCache,
    Variable,
    get_dictionary_indices,
)
from loomsc_core.samples import Array, TypedTable

_N_TESTED_AXES = 8  # The principal components on which other columns may depend.
_N_COMBINED_AXES = 32  # Beside other columns; further ones would add mostly noise to distances.
_TEXTS_PER_BLOCK = 512  # Between two reports of progress.


@dataclass(slots=True)
class _Embeddings:
    """The float16 embeddings of a dictionary, computed as rows need them."""

    values: Array
    is_known: Array


@dataclass
class TextEncoder(ColumnEncoder):
    """The embedding of one text column; beside other columns, its scaled principal components."""

    is_embedding: ClassVar[bool] = True

    embedder: Step
    mean: Tensor
    axes: Tensor | None = None  # (embedding width, n_features)

    def __post_init__(self) -> None:
        self._embeddings = DictionaryCache[_Embeddings]()

    def encode(self, table: TypedTable) -> tuple[Tensor, Array]:
        embeddings, is_missing = self._embed_rows(table)
        features = torch.as_tensor(embeddings, device=self.mean.device)
        return features if self.axes is None else (features - self.mean) @ self.axes, is_missing

    def list_source_columns(self) -> list[int]:
        return self.columns * (len(self.mean) if self.axes is None else self.axes.shape[1])

    def list_variables(self, table: TypedTable) -> list[Variable]:
        embeddings = self._embed_rows(table)[0]
        axes = _compute_principal_axes(embeddings)[1][:, :_N_TESTED_AXES]
        return [Variable(self.columns[0], x, is_required=True) for x in (embeddings @ axes).T]

    def balance_with(self, others: Array, table: TypedTable) -> Self:
        # Equal total variances would favor the few other columns, and equal leading variances the
        # many components. The Frobenius norm of the covariance lies between the two.
        embeddings = self._embed_rows(table)[0]
        variances, axes = (x[..., :_N_COMBINED_AXES] for x in _compute_principal_axes(embeddings))
        norm = np.linalg.norm(variances)
        gain = np.sqrt(np.linalg.norm(_compute_covariance(others)) / norm) if norm else 0
        mean = _compute_mean(embeddings)
        balanced = replace(
            self, mean=self.mean.new_tensor(mean), axes=self.mean.new_tensor(gain * axes)
        )
        balanced._embeddings = self._embeddings
        return balanced

    def set_embeddings(self, table: TypedTable, values: Array) -> None:
        """Provide the embeddings of the whole dictionary of `table`."""
        known = _Embeddings(values, np.ones(len(values), bool))
        self._embeddings.get_value(table, self.columns[0], lambda _: known)

    def _embed_rows(self, table: TypedTable) -> tuple[Array, Array]:
        """Return the rows' embeddings, NaN for a missing text, and the mask of those rows."""
        (column,), width = self.columns, len(self.mean)
        known = self._embeddings.get_value(
            table,
            column,
            lambda x: _Embeddings(np.empty((len(x), width), "f2"), np.zeros(len(x), bool)),
        )
        indices = get_dictionary_indices(table, column)
        present = indices[indices >= 0]
        if len(pending := np.unique(present[~known.is_known[present]])):
            texts = table.get_dictionary(column)[pending].tolist()
            known.values[pending] = self.embedder(texts).numpy(force=True)
            known.is_known[pending] = True
        embeddings = np.full((len(table), width), np.nan, np.float32)
        embeddings[indices >= 0] = known.values[present]
        return embeddings, indices < 0


def _compute_mean(values: Array) -> Array:
    return np.asarray(np.nansum(values, 0, np.float64) / (~np.isnan(values)).sum(0).clip(1))


def _compute_covariance(values: Array) -> Array:
    centered = np.nan_to_num(values - _compute_mean(values), copy=False)
    return np.asarray(centered.T @ centered / len(values))


def _compute_principal_axes(embeddings: Array) -> tuple[Array, Array]:
    """Return the variances in descending order, and the axes as columns."""
    variances, axes = np.linalg.eigh(_compute_covariance(embeddings))
    return variances[::-1], axes[:, ::-1]


def _embed_dictionary(
    embedder: Step, texts: Sequence[str], width: int, context: FitContext
) -> Array:
    """Embed texts in blocks of similar length, reporting progress."""
    lengths = np.array([len(text) for text in texts])
    order, embeddings = np.argsort(lengths, kind="stable"), np.empty((len(texts), width), "f2")
    for start in range(0, len(texts), _TEXTS_PER_BLOCK):
        context.report_progress(start / len(texts))
        block = order[start : start + _TEXTS_PER_BLOCK]
        embeddings[block] = embedder([texts[index] for index in block.tolist()]).numpy(force=True)
    return embeddings


def fit_text_encoder(
    table: TypedTable, column: int, encoder: str, cache: EmbeddingCache | None, context: FitContext
) -> TextEncoder:
    """Choose or fit the embedder of a text column.

    Parameters
    ----------
    table : TypedTable of shape (n, d)
        A sample of the rows, with the dictionaries of the whole dataset.
    column : int
        Index of the text column.
    encoder : str
        "tfidf", or any other for the sentence encoder.
    cache : EmbeddingCache | None
        Keeps the sentence encoder's output for the whole dictionary.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    TextEncoder
        The fitted step.
    """
    dictionary, indices = table.get_dictionary(column), get_dictionary_indices(table, column)
    sampled_texts = dictionary[np.unique(indices[indices >= 0])].tolist() or [""]
    if encoder == "tfidf":
        tfidf = fit_tfidf_embedder(sampled_texts, context)
        return TextEncoder([column], tfidf, torch.zeros_like(tfidf.projection.axes[0]))
    texts = dictionary.tolist()
    embedder = load_sentence_embedder(texts, context.device)
    step = TextEncoder([column], embedder, torch.zeros_like(embedder.probe[0]))
    inputs = map(str.encode, chain([get_model_name(embedder.is_multilingual)], texts))
    embeddings = get_cached_embeddings(
        cache,
        embedder.probe,
        inputs,
        lambda: _embed_dictionary(embedder, texts, len(step.mean), context),
    )
    step.set_embeddings(table, embeddings)
    return step
