"""Features of a table: each column type's encoder, relevance weights and imputation."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from torch import Tensor

from loomsc_core.compute.context import FitContext
from loomsc_core.encoders.base import EncoderInput, FeatureVariant
from loomsc_core.encoders.text import fit_text_encoder
from loomsc_core.model.steps import Step
from loomsc_core.preprocessing.categorical import fit_categorical_encoder
from loomsc_core.preprocessing.columns import ColumnEncoder
from loomsc_core.preprocessing.imputation import Imputer, fit_imputer
from loomsc_core.preprocessing.numeric import fit_numeric_encoder
from loomsc_core.preprocessing.relevance import MAX_TESTED_COLUMNS, find_irrelevant_columns
from loomsc_core.samples import Array, ColumnType, Samples, TypedTable, densify_rows, hash_rows

_MAX_SAMPLE_VALUES = 2**19  # Of the rows from which the statistics are estimated.
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 64, 8000
_MAX_BALANCED_FEATURE = 5  # About the largest standardized value that is not an outlier.


@dataclass(frozen=True, slots=True)
class ColumnGroup:
    """The columns that one encoder is fitted on."""

    table: TypedTable  # A sample of the rows, with all columns.
    columns: list[int]
    source: EncoderInput
    variant: FeatureVariant


def _fit_numbers(group: ColumnGroup, context: FitContext) -> list[ColumnEncoder]:
    return [fit_numeric_encoder(group.table, group.columns, group.variant.scaling, context)]


def _fit_categories(group: ColumnGroup, context: FitContext) -> list[ColumnEncoder]:
    return [fit_categorical_encoder(group.table, group.columns, context)]


def _fit_texts(group: ColumnGroup, context: FitContext) -> list[ColumnEncoder]:
    encoder, cache = group.variant.encoder, group.source.embedding_cache
    return [fit_text_encoder(group.table, x, encoder, cache, context) for x in group.columns]


type ColumnFitter = Callable[[ColumnGroup, FitContext], list[ColumnEncoder]]
COLUMN_ENCODERS: dict[ColumnType, ColumnFitter] = {
    "numeric": _fit_numbers,
    "datetime": _fit_numbers,
    "categorical": _fit_categories,
    "boolean": _fit_categories,
    "text": _fit_texts,
}


@dataclass
class TableEncoder(Step):
    """Concatenate the features of the column encoders, and impute the missing ones."""

    encoders: list[ColumnEncoder]
    imputer: Imputer
    weights: list[float]  # Of each input column; 0 for a constant or irrelevant one.

    def __call__(self, rows: Samples) -> Tensor:
        features, is_incomplete = _encode_columns(self.encoders, _convert_table(rows))
        if is_incomplete.any():
            indices = torch.as_tensor(np.flatnonzero(is_incomplete), device=features.device)
            features[indices] = self.imputer(features[indices])
        return features

    def get_column_weights(self) -> Array:
        return np.array(self.weights)

    @property
    def is_embedding(self) -> bool:
        """Whether every column with a weight is encoded as an embedding."""
        weighted = [x for x in self.encoders if any(self.weights[column] for column in x.columns)]
        return bool(weighted) and all(encoder.is_embedding for encoder in weighted)

    def list_source_columns(self) -> list[int]:
        """Return the index of each feature's input column."""
        return [column for encoder in self.encoders for column in encoder.list_source_columns()]

    def list_one_hot_flags(self) -> list[bool]:
        """Return whether each feature is a category's indicator."""
        return [x.is_one_hot for x in self.encoders for _ in x.list_source_columns()]


def _convert_table(rows: Samples) -> TypedTable:
    if isinstance(rows, TypedTable):
        return rows
    return TypedTable(densify_rows(rows).reshape(rows.shape[0], -1), ())


def _encode_columns(encoders: Sequence[ColumnEncoder], table: TypedTable) -> tuple[Tensor, Array]:
    parts, masks = zip(*(encoder.encode(table) for encoder in encoders), strict=True)
    return torch.cat(parts, 1) if len(parts) > 1 else parts[0], np.any(masks, 0)


def sample_rows(source: EncoderInput) -> TypedTable:
    """Return evenly spaced flat rows, in which each landmark repeats by its relative density."""
    samples = source.samples
    weights = np.ones(samples.shape[0]) if source.density is None else source.density
    cumulative = np.cumsum(weights / weights.min(), dtype=np.float64)
    max_rows = max(_MIN_SAMPLE_ROWS, _MAX_SAMPLE_VALUES // prod(samples.shape[1:]))
    n_rows = min(round(cumulative[-1]), max_rows, _MAX_SAMPLE_ROWS)
    positions = (np.arange(n_rows) + 0.5) * cumulative[-1] / n_rows
    return _convert_table(samples[np.searchsorted(cumulative, positions)])


def fit_table_encoder(
    source: EncoderInput, variant: FeatureVariant, context: FitContext
) -> TableEncoder:
    """Fit the preprocessing of a table.

    Parameters
    ----------
    source : EncoderInput
        The landmarks: an array (n, ...) of numbers, or a `TypedTable`.
    variant : FeatureVariant
        Gives the scaling, and whether irrelevant columns are dropped.
    context : FitContext
        Device, random streams and progress reporting.

    Returns
    -------
    TableEncoder
        The fitted step.
    """
    table = sample_rows(source)
    groups: dict[ColumnFitter, list[int]] = defaultdict(list)
    for index in range(table.shape[1]):
        column_type = table.columns[index].type if table.columns else "numeric"
        groups[COLUMN_ENCODERS[column_type]].append(index)
    encoders: list[ColumnEncoder] = []
    for fit, columns in groups.items():
        encoders += fit(ColumnGroup(table, columns, source, variant), context)
    is_testable = source.samples.ndim == 2 and 1 < table.shape[1] <= MAX_TESTED_COLUMNS
    dropped: set[int] = set()
    if variant.selects_columns and is_testable:
        dropped = _select_dropped_columns(encoders, table, source.min_clusters, context)
        encoders = [
            x for encoder in encoders if (x := encoder.drop_columns(dropped, table)).columns
        ]
    weights = _find_varying_columns(encoders, table)
    weights[list(dropped)] = False
    others = [x for x in encoders if not x.is_embedding and weights[x.columns].any()]
    if others and any(encoder.is_embedding for encoder in encoders):
        features = _encode_columns(others, table)[0].numpy(force=True)
        # Clipped, so that an outlier does not pass for variance.
        features = features.clip(-_MAX_BALANCED_FEATURE, _MAX_BALANCED_FEATURE)
        encoders = [encoder.balance_with(features, table) for encoder in encoders]
    is_kept = [column not in dropped for x in encoders for column in x.list_source_columns()]
    imputer = fit_imputer(_encode_columns(encoders, table)[0], context.to_tensor(np.array(is_kept)))
    return TableEncoder(encoders, imputer, weights.astype(float).tolist())


def _is_varying(values: Array) -> Array:
    """Return whether the observed values differ along the first axis."""
    return np.asarray(np.fmax.reduce(values) > np.fmin.reduce(values))


def _find_varying_columns(encoders: Sequence[ColumnEncoder], table: TypedTable) -> Array:
    """Return whether each input column has a feature that is not constant."""
    sources = [column for encoder in encoders for column in encoder.list_source_columns()]
    is_varying = _is_varying(_encode_columns(encoders, table)[0].numpy(force=True))
    return np.bincount(sources, is_varying, table.shape[1]) > 0


def _select_dropped_columns(
    encoders: Sequence[ColumnEncoder], table: TypedTable, min_clusters: int, context: FitContext
) -> set[int]:
    """Return the irrelevant columns, unless the others leave too few distinct rows."""
    variables = [x for encoder in encoders for x in encoder.list_variables(table)]
    variables = [x for x in variables if _is_varying(x.values)]
    dropped = find_irrelevant_columns(variables, context.create_rng("relevance"))
    if not dropped:
        return dropped
    kept_values = np.stack([x.values for x in variables if x.column not in dropped], 1)
    return dropped if len(np.unique(hash_rows(kept_values))) >= min_clusters else set()
