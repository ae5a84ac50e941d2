"""Comparison of labelings: two jobs, a job and its reference, a prediction and its training data.

The API process imports this module, so scipy and pyarrow are imported inside functions.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field

from loomsc_core.samples import Array

type Ids = Sequence[Any] | Array

_OUTLIER_THRESHOLD = 1.0  # Outlier scores are scaled so that a row above 1 is an outlier.

_MIN_MATCHED_OVERLAP = 0.75  # The Jaccard index from which a cluster counts as unchanged.
_MIN_INLIER_SHARE = 0.25  # A cluster with fewer rows that the reference recognizes is new.
_MIN_SOURCE_SHARE = 0.1  # A few stray rows do not pass on a reference cluster's number.
_MAJORITY_SHARE = 0.5  # Of a cluster, for another cluster to be its origin or destination.
_MIN_PARTIAL_OVERLAP = 0.25  # The Jaccard index that a pair without such a majority needs.

_SIMULATION_COUNT = 2000  # Exceeding all simulated batches has a probability of 0.05% per test.
_MIN_SHARE_DISTANCE = 0.1  # In a large batch, any difference is significant; this much matters.
_MIN_SHARE_RATIO = 2.0  # One cluster has changed when its share doubles or halves,
_MIN_SHARE_CHANGE = 0.02  # and changes by this fraction of the rows.
_MIN_OUTLIER_INCREASE = 0.05  # A smaller rise in the outlier share does not matter.
_MIN_EXPECTED_OUTLIER_SHARE = 0.02  # Unseen rows score slightly higher than training rows.


class Contingency(BaseModel):
    row_labels: list[int] = Field(description="Of the first labeling, ascending; -1 is outliers.")
    column_labels: list[int] = Field(description="Of the other labeling.")
    counts: list[list[int]]


class ClusterPair(BaseModel):
    label: int
    other_label: int
    count: int = Field(description="The number of rows in both clusters.")
    overlap: float = Field(description="The Jaccard index of the two clusters.")


class MovedRow(BaseModel):
    id: str | int = Field(description="The row number if rows are matched by row number.")
    index: int = Field(description="The row number in the first labeling, from 0.")
    other_index: int
    label: int
    other_label: int


class Comparison(BaseModel):
    """The agreement of two labelings on the rows that they share."""

    matched_by: Literal["id", "row_number"]
    common_count: int
    unmatched_count: int = Field(description="Rows of the first labeling that are left out.")
    other_unmatched_count: int
    ambiguous_count: int = Field(
        description="Rows of either labeling that are left out for a duplicate or missing id."
    )
    ari: float | None = Field(description="The adjusted Rand index; null without common rows.")
    contingency: Contingency
    matching: list[ClusterPair] = Field(description="One to one, keeping the most rows in place.")
    moved_count: int
    moved: list[MovedRow] = Field(description="One page of the rows outside `matching`.")


@dataclass(frozen=True, slots=True)
class RowMatch:
    """Row `indices[i]`, ascending, and row `other_indices[i]` are the same sample."""

    indices: Array
    other_indices: Array
    ambiguous_count: int = 0


class ClusterMatch(BaseModel):
    label: int = Field(description="In the new numbering; for `gone`, in the reference's.")
    status: Literal["matched", "shifted", "new", "gone"]
    overlap: float = Field(description="The Jaccard index with the reference cluster, or 0.")
    share: float = Field(description="The fraction of the new job's rows.")
    reference_share: float | None = Field(description="The fraction of the reference's rows.")
    outlier_share: float | None = Field(
        None, description="The fraction of its rows that are outliers to the reference."
    )
    split_from: int | None = Field(None, description="For `new`: the origin of most of its rows.")
    merged_into: int | None = Field(None, description="For `gone`: where most of its rows are.")


class ReferenceMatch(BaseModel):
    """How the clusters of a job correspond to those of its reference."""

    numbering: dict[int, int] = Field(description="From the fit's label to the public label.")
    clusters: list[ClusterMatch]
    next_label: int = Field(description="Above every label used by this job or its references.")

    def renumber_labels(self, labels: ArrayLike) -> Array:
        """Return `labels` in the new numbering; -1 stays."""
        lookup = np.full(max(self.numbering, default=-1) + 2, -1)
        lookup[list(self.numbering)] = list(self.numbering.values())
        return np.asarray(lookup[np.asarray(labels)])


class ClusterDrift(BaseModel):
    label: int
    share: float = Field(description="Of the batch's rows that have a cluster.")
    training_share: float
    is_drifted: bool


class Drift(BaseModel):
    """How a batch of predictions differs from the training data."""

    is_drifted: bool = Field(description="Whether a change is both large and beyond chance.")
    reasons: list[Literal["cluster_shares", "outlier_share"]]
    row_count: int
    share_distance: float = Field(description="The total variation distance of cluster shares.")
    outlier_share: float | None = Field(description="Null if the model gives no outlier scores.")
    training_outlier_share: float | None
    clusters: list[ClusterDrift]


def match_ids(ids: Ids, other_ids: Ids) -> RowMatch:
    """Pair the rows whose id occurs exactly once on each side.

    Ids are compared as text, so 7 equals "7". None, NaN and "" are missing ids.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    def convert_ids(values: Ids) -> Any:
        try:
            array = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # Mixed types, or integers past 64 bits.
            array = pa.array([None if x is None or x != x else str(x) for x in values])
        return array.cast(pa.large_string()).fill_null("")

    # The leading empty string gives missing ids the code 0.
    parts = [convert_ids(values) for values in ([""], ids, other_ids)]
    encoded = pc.dictionary_encode(pa.chunked_array(parts).combine_chunks())
    codes, other_codes = np.split(encoded.indices.to_numpy()[1:], [len(ids)])
    code_count = len(encoded.dictionary)
    counts, other_counts = (np.bincount(c, minlength=code_count) for c in (codes, other_codes))
    is_ambiguous = (counts > 1) | (other_counts > 1)
    is_ambiguous[0] = True
    other_index_by_code = np.zeros(code_count, np.int64)
    other_index_by_code[other_codes] = np.arange(len(other_codes))
    indices = np.flatnonzero((~is_ambiguous & (other_counts == 1))[codes])
    ambiguous_count = int((counts + other_counts)[is_ambiguous].sum())
    return RowMatch(indices, other_index_by_code[codes[indices]], ambiguous_count)


def compare_labels(
    labels: ArrayLike,
    other_labels: ArrayLike,
    ids: Ids | None = None,
    other_ids: Ids | None = None,
    *,
    offset: int = 0,
    limit: int = 1000,
) -> Comparison:
    """Compare two labelings on their common rows.

    Parameters
    ----------
    labels, other_labels : array-like of shape (n_samples,) and (n_other_samples,)
        Outliers (-1) count as one more cluster, which can be matched only with itself.
    ids, other_ids : sequence of str or int, optional
        See `match_ids`. Unless both are given, rows are matched by row number.
    offset, limit : int
        The page of moved rows to return, in the row order of `labels`.
    """
    labels, other_labels = np.asarray(labels, np.int64), np.asarray(other_labels, np.int64)
    if ids is None or other_ids is None:
        row_numbers = np.arange(min(len(labels), len(other_labels)))
        ids, rows = None, RowMatch(row_numbers, row_numbers)
    else:
        _validate_length("ids", ids, len(labels))
        _validate_length("other_ids", other_ids, len(other_labels))
        rows = match_ids(ids, other_ids)
    row_labels, row_codes = np.unique(labels[rows.indices], return_inverse=True)
    column_labels, column_codes = np.unique(other_labels[rows.other_indices], return_inverse=True)
    counts = _count_pairs(row_codes, column_codes, (len(row_labels), len(column_labels)))
    overlaps = _compute_jaccard(counts, counts.sum(axis=1), counts.sum(axis=0))
    pairs = _match_clusters(counts * np.equal.outer(row_labels < 0, column_labels < 0))
    partners = np.full(len(row_labels), -1)
    partners[list(pairs)] = list(pairs.values())
    moved = np.flatnonzero(partners[row_codes] != column_codes)
    page = moved[offset : offset + limit]
    return Comparison(
        matched_by="row_number" if ids is None else "id",
        common_count=len(rows.indices),
        unmatched_count=len(labels) - len(rows.indices),
        other_unmatched_count=len(other_labels) - len(rows.indices),
        ambiguous_count=rows.ambiguous_count,
        ari=_compute_ari(counts) if counts.size else None,
        contingency=Contingency(
            row_labels=row_labels.tolist(),
            column_labels=column_labels.tolist(),
            counts=counts.tolist(),
        ),
        matching=[
            ClusterPair(
                label=row_labels[row],
                other_label=column_labels[column],
                count=counts[row, column],
                overlap=overlaps[row, column],
            )
            for row, column in pairs.items()
        ],
        moved_count=len(moved),
        moved=[
            MovedRow(
                id=index if ids is None else _convert_id(ids[index]),
                index=index,
                other_index=other_index,
                label=labels[index],
                other_label=other_labels[other_index],
            )
            for index, other_index in zip(
                rows.indices[page].tolist(), rows.other_indices[page].tolist(), strict=True
            )
        ],
    )


def match_to_reference(
    labels: ArrayLike,
    reference_labels: ArrayLike,
    reference_cluster_labels: Iterable[int] | Mapping[int, int],
    *,
    reference_outlier_scores: ArrayLike | None = None,
    is_labeled: ArrayLike | None = None,
    next_label: int = 0,
) -> ReferenceMatch:
    """Number clusters after those of a reference, and report what changed.

    After a split or a merge, the pair with the largest Jaccard index keeps the number.

    Parameters
    ----------
    labels : array-like of shape (n_samples,)
        The new job's labels; -1 is an outlier.
    reference_labels : array-like of shape (n_samples,)
        The reference's labels for the same rows; -1 is an outlier.
    reference_cluster_labels : iterable of int, or mapping of label to size
        Every cluster of the reference. Sizes give `reference_share`, which is otherwise null.
    reference_outlier_scores : array-like of shape (n_samples,), optional
        Under the reference's model. A row above 1 belongs to no reference cluster; NaN is ignored.
    is_labeled : array-like of shape (n_samples,), optional
        False for rows that have no reference label, such as unknown ids. They count in shares only.
    next_label : int
        The smallest label for a new cluster. Pass the `next_label` of the reference's own match,
        so that a series of jobs never reuses the number of a cluster that is gone.
    """
    labels = np.asarray(labels, np.int64)
    reference_labels = np.asarray(reference_labels, np.int64)
    _validate_length("reference_labels", reference_labels, len(labels))
    if reference_outlier_scores is not None:
        is_outlier = np.asarray(reference_outlier_scores) > _OUTLIER_THRESHOLD
        reference_labels = np.where(is_outlier, -1, reference_labels)
    rows = slice(None) if is_labeled is None else np.asarray(is_labeled, bool)
    current, sizes = np.unique(labels[labels >= 0], return_counts=True)
    previous = np.union1d(np.fromiter(reference_cluster_labels, np.int64), reference_labels[rows])
    previous = previous[previous >= 0]
    # Row 0 and column 0 count the outliers.
    table = _count_pairs(
        np.searchsorted(current, labels[rows], side="right"),
        np.searchsorted(previous, reference_labels[rows], side="right"),
        (len(current) + 1, len(previous) + 1),
    )
    counts, row_totals, column_totals = table[1:, 1:], table[1:].sum(1), table[:, 1:].sum(0)
    overlaps = _compute_jaccard(counts, row_totals, column_totals)
    source_shares = counts / np.maximum(row_totals, 1)[:, None]
    target_shares = counts / np.maximum(column_totals, 1)
    # The few recognized rows of a novel cluster make it no reference cluster's successor.
    is_recognized = source_shares.sum(axis=1, keepdims=True) >= _MIN_INLIER_SHARE
    target_shares *= is_recognized
    is_related = np.maximum(source_shares, target_shares) >= _MAJORITY_SHARE
    is_related |= overlaps >= _MIN_PARTIAL_OVERLAP
    is_related &= is_recognized & (source_shares >= _MIN_SOURCE_SHARE)
    pairs = _match_clusters(overlaps * is_related)

    reference_shares: dict[int, float] = {}
    if isinstance(reference_cluster_labels, Mapping):
        total = max(1, sum(reference_cluster_labels.values()))
        reference_shares = {key: size / total for key, size in reference_cluster_labels.items()}
    next_label = max(next_label, int(previous.max(initial=-1)) + 1)
    clusters = []
    for row, size in enumerate(sizes):
        column = pairs.get(row)
        label = next_label if column is None else int(previous[column])
        overlap = 0.0 if column is None else overlaps[row, column]
        cluster = ClusterMatch(
            label=label,
            status="matched" if overlap >= _MIN_MATCHED_OVERLAP else "shifted",
            overlap=overlap,
            share=size / len(labels),
            reference_share=reference_shares.get(label),
            outlier_share=table[row + 1, 0] / row_totals[row] if row_totals[row] else None,
        )
        if column is None:
            cluster.status, cluster.split_from = "new", _find_majority(source_shares[row], previous)
            next_label += 1
        clusters.append(cluster)
    new_labels = np.array([cluster.label for cluster in clusters], np.int64)
    clusters += [
        ClusterMatch(
            label=previous[column],
            status="gone",
            overlap=0,
            share=0,
            reference_share=reference_shares.get(int(previous[column])),
            merged_into=_find_majority(target_shares[:, column], new_labels),
        )
        for column in set(range(len(previous))) - set(pairs.values())
    ]
    return ReferenceMatch(
        numbering=dict(zip(current.tolist(), new_labels.tolist(), strict=True)),
        clusters=sorted(clusters, key=lambda cluster: cluster.label),
        next_label=next_label,
    )


def measure_drift(
    labels: ArrayLike,
    outlier_scores: ArrayLike | None,
    training_cluster_sizes: Mapping[int, int],
    training_outlier_count: int | None,
) -> Drift:
    """Compare a batch of predictions with the training data.

    A change is drift if it is large, and exceeds every one of 2,000 simulated batches of the same
    size. The simulation includes the sampling error of the training data, and has a fixed seed.

    Parameters
    ----------
    labels : array-like of shape (n_samples,)
    outlier_scores : array-like of shape (n_samples,) or None
        A row above 1 is an outlier. Rows with NaN are left out of the outlier share.
    training_cluster_sizes : mapping of label to row count
        Include the label -1 if training rows have it: the sum is the number of training rows.
    training_outlier_count : int or None
        The number of training rows with a score above 1; None if unknown.
    """
    generator = np.random.default_rng(0)
    labels = np.asarray(labels, np.int64)
    clusters, distance, has_share_drift = _measure_share_drift(
        labels[labels >= 0], training_cluster_sizes, generator
    )
    reasons: list[Literal["cluster_shares", "outlier_share"]] = []
    if has_share_drift:
        reasons.append("cluster_shares")
    scores = np.asarray([] if outlier_scores is None else outlier_scores, np.float64)
    is_outlier = scores[~np.isnan(scores)] > _OUTLIER_THRESHOLD
    outlier_share = float(is_outlier.mean()) if len(is_outlier) else None
    training_share = None
    if outlier_share is not None and training_outlier_count is not None:
        training_count = max(1, training_outlier_count, sum(training_cluster_sizes.values()))
        training_share = training_outlier_count / training_count
        expected_share = max(training_share, _MIN_EXPECTED_OUTLIER_SHARE)
        counts = training_count * np.array([expected_share, 1 - expected_share])
        chance_share = _simulate_shares(counts, len(is_outlier), generator)[:, 0].max()
        if outlier_share > max(chance_share, training_share + _MIN_OUTLIER_INCREASE):
            reasons.append("outlier_share")
    return Drift(
        is_drifted=bool(reasons),
        reasons=reasons,
        row_count=len(labels),
        share_distance=distance,
        outlier_share=outlier_share,
        training_outlier_share=training_share,
        clusters=clusters,
    )


def _measure_share_drift(
    labels: Array, training_sizes: Mapping[int, int], generator: np.random.Generator
) -> tuple[list[ClusterDrift], float, bool]:
    """Return each cluster's change, the total variation distance, and whether either is drift."""
    cluster_labels = np.union1d(np.fromiter(training_sizes, np.int64), labels)
    cluster_labels = cluster_labels[cluster_labels >= 0]
    sizes = np.array([training_sizes.get(label, 0) for label in cluster_labels.tolist()])
    expected = sizes / max(1, int(sizes.sum()))
    shares, is_drifted = np.zeros(len(sizes)), np.zeros(len(sizes), bool)
    distance, is_distant = 0.0, False
    if len(labels):
        counts = np.bincount(np.searchsorted(cluster_labels, labels), minlength=len(sizes))
        shares = counts / len(labels)
        # Row 0 is the batch. A square root gives small and large shares the same variance.
        batches = np.vstack([shares, _simulate_shares(sizes, len(labels), generator)])
        distances = np.abs(batches - expected).sum(axis=1) / 2
        deviations = np.abs(np.sqrt(batches) - np.sqrt(expected))
        smaller, larger = np.minimum(shares, expected), np.maximum(shares, expected)
        is_drifted = deviations[0] > deviations[1:].max()
        is_drifted &= larger >= np.maximum(_MIN_SHARE_RATIO * smaller, smaller + _MIN_SHARE_CHANGE)
        distance = float(distances[0])
        is_distant = distance > max(distances[1:].max(), _MIN_SHARE_DISTANCE)
    clusters = [
        ClusterDrift(label=label, share=share, training_share=training_share, is_drifted=flag)
        for label, share, training_share, flag in zip(
            cluster_labels, shares, expected, is_drifted.tolist(), strict=True
        )
    ]
    return clusters, distance, bool(is_distant or is_drifted.any())


def _simulate_shares(counts: Array, row_count: int, generator: np.random.Generator) -> Array:
    """Draw the shares of batches from the posterior predictive under Jeffreys' prior."""
    probabilities = generator.dirichlet(counts + 0.5, _SIMULATION_COUNT)
    return generator.multinomial(row_count, probabilities) / row_count


def _validate_length(name: str, values: Ids, expected_length: int) -> None:
    if len(values) != expected_length:
        raise ValueError(f"{name} has {len(values)} items, but there are {expected_length} labels.")


def _convert_id(value: Any) -> str | int:
    return int(value) if isinstance(value, int | np.integer) else str(value)


def _count_pairs(row_codes: Array, column_codes: Array, shape: tuple[int, int]) -> Array:
    keys = row_codes * shape[1] + column_codes
    return np.bincount(keys, minlength=shape[0] * shape[1]).reshape(shape)


def _compute_jaccard(counts: Array, row_totals: Array, column_totals: Array) -> Array:
    return np.asarray(counts / np.maximum(row_totals[:, None] + column_totals - counts, 1))


def _compute_ari(counts: Array) -> float:
    """Return the adjusted Rand index. Python integers avoid overflow and importing scikit-learn."""
    both, first, second, total = (
        int(np.sum(sizes * (sizes - 1) // 2))
        for sizes in (counts, counts.sum(axis=1), counts.sum(axis=0), counts.sum())
    )
    denominator = (first + second) * total - 2 * first * second
    return 2 * (both * total - first * second) / denominator if denominator else 1.0


def _match_clusters(scores: Array) -> dict[int, int]:
    """Return the row-to-column assignment with the highest total, without pairs that score 0."""
    from scipy.optimize import linear_sum_assignment

    pairs = zip(*linear_sum_assignment(scores, maximize=True), strict=True)
    return {int(row): int(column) for row, column in pairs if scores[row, column] > 0}


def _find_majority(shares: Array, labels: Array) -> int | None:
    return int(labels[shares.argmax()]) if shares.max(initial=0) >= _MAJORITY_SHARE else None
