"""Listing and describing the samples of a result. It needs no server."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import batched, chain, islice
from typing import Any

import numpy as np

from app.results.explanations import name_unnamed_column
from app.results.files import ResultFiles, make_rerun_error
from app.results.ids import parse_integer_id
from app.results.schemas import Sample, SampleDetails, SamplePage, SampleQuery
from app.results.views import check_explanations
from loomsc_core.explanations import explain_sample
from loomsc_core.readers import SourceTable
from loomsc_core.report import Notice
from loomsc_core.samples import Array

# These bound the size of a response, whatever the width of the table and the length of its texts.
_MAX_PAGE_COLUMNS, _MAX_SAMPLE_COLUMNS = 200, 5000
_MAX_PAGE_TEXT_LENGTH = 1000
_MAX_READ_VALUES = 2**22  # Rows are read whole and dense, so wide ones are read a few at a time.


@dataclass(frozen=True)
class SampleSource:
    """The dataset's table. It is None for images, and for the reason in `warnings`."""

    table: SourceTable | None
    warnings: list[Notice] = field(default_factory=list)


def list_samples(files: ResultFiles, source: SampleSource, query: SampleQuery) -> SamplePage:
    """Return one page of samples, in time linear in their number.

    Parameters
    ----------
    files : ResultFiles
        The job's result.
    source : SampleSource
        Provides the values.
    query : SampleQuery
        The filters, the order and the page. Ties are in ascending order of `index`.

    Returns
    -------
    SamplePage
        Texts among the values are truncated.
    """
    indices, page = _filter_indices(files, query), slice(query.start, query.start + query.limit)
    if query.sort == "index":
        selected = indices[page]
    else:
        name = query.sort.removeprefix("-")
        keys = files.find_array("outlier_scores" if name == "outlier_score" else name)
        if keys is None:
            raise make_rerun_error("outlier scores")
        signed_keys = keys[indices] if name == query.sort else -keys[indices]
        selected = indices[_select_ranks(signed_keys, page)]
    columns = _select_columns(files, source.table, _MAX_PAGE_COLUMNS)
    return SamplePage(
        items=read_samples(files, source.table, selected.tolist(), columns, _MAX_PAGE_TEXT_LENGTH),
        total=len(indices),
        next_cursor=query.get_next_cursor(len(indices)),
        columns=columns,
        n_columns=len(source.table.column_names) if source.table else 0,
        warnings=source.warnings,
    )


def describe_sample(files: ResultFiles, source: SampleSource, index: int) -> SampleDetails:
    """Return the sample `index` with its whole texts, its second-best cluster and its evidence."""
    columns = _select_columns(files, source.table, _MAX_SAMPLE_COLUMNS)
    [sample] = read_samples(files, source.table, [index], columns)
    explanations, evidence = files.load_explanations(), []
    second = None if sample.second_label is None else explanations.get(sample.second_label)
    if sample.values and sample.label in explanations:
        unnamed = {name_unnamed_column(name): value for name, value in sample.values.items()}
        evidence = explain_sample(unnamed | sample.values, explanations[sample.label], second)
    return SampleDetails(
        **dict(sample),
        second_cluster_name=files.load_names()[second.label] if second else None,
        evidence=evidence,
        warnings=source.warnings + check_explanations(files),
    )


def read_samples(
    files: ResultFiles,
    table: SourceTable | None,
    indices: list[int],
    columns: Sequence[str],
    max_text_length: int | None = None,
) -> list[Sample]:
    """Return the samples at `indices`, with the values of `columns` if there is a `table`."""
    rows, names = files.to_dataset_rows(indices).tolist(), files.load_names()
    fields: dict[str, Any] = {"index": indices, "row": rows, "id": files.read_ids(indices)}
    for field_name, array_name in (
        ("label", "labels"),
        ("confidence", "confidence"),
        ("second_label", "second_labels"),
        ("outlier_score", "outlier_scores"),
    ):
        array = files.find_array(array_name)
        # Through text, so that a float32 has the same digits as in the label downloads.
        fields[field_name] = [None if array is None else str(array[index]) for index in indices]
    fields["cluster_name"] = [names[int(label)] for label in fields["label"]]
    fields["values"] = [None] * len(indices)
    if table:
        batches = batched(rows, max(1, _MAX_READ_VALUES // len(table.column_names)))
        fields["values"] = [
            {name: _truncate_text(value, max_text_length) for name, value in record.items()}
            for batch in batches
            for record in table.read_rows(batch, columns)
        ]
    records = zip(*fields.values(), strict=True)
    return [Sample.model_validate(dict(zip(fields, record, strict=True))) for record in records]


def _filter_indices(files: ResultFiles, query: SampleQuery) -> Array:
    """Return the indices that match `query.id` and `query.cluster`, ascending."""
    labels = files.load_array("labels")
    if not query.id:
        is_filtered = query.cluster is not None
        return np.flatnonzero(labels == query.cluster) if is_filtered else np.arange(len(labels))
    if id_file := files.open_ids():
        matches = id_file.find_rows(query.id)
    else:
        index = parse_integer_id(query.id)
        matches = [index] if index is not None and 0 <= index < len(labels) else []
    indices = np.array(matches, np.int64)
    return indices if query.cluster is None else indices[labels[indices] == query.cluster]


def _select_ranks(keys: Array, ranks: slice) -> Array:
    """Return `np.argsort(keys, kind="stable")[ranks]`, sorting only the keys within that range."""
    start, stop, _ = ranks.indices(len(keys))
    if start >= stop:
        return np.empty(0, np.int64)
    keys = np.nan_to_num(keys, nan=np.inf)
    lowest, highest = np.partition(keys, [start, stop - 1])[[start, stop - 1]]
    candidates = np.flatnonzero((keys >= lowest) & (keys <= highest))
    skipped_count = start - np.count_nonzero(keys < lowest)
    order = np.argsort(keys[candidates], kind="stable")
    return candidates[order[skipped_count : skipped_count + stop - start]]


def _select_columns(files: ResultFiles, table: SourceTable | None, max_count: int) -> list[str]:
    """Return the table's columns; of too many, the clusters' top features and then the first."""
    names = table.column_names if table else []
    if len(names) <= max_count:
        return names
    rank_by_feature: dict[str, int] = {}
    for explanation in files.load_explanations().values():
        for rank, item in enumerate(explanation.top_features):
            feature = getattr(item, "column", item.feature)
            rank_by_feature[feature] = min(rank, rank_by_feature.get(feature, rank))
    ranks = (rank_by_feature.get(x, rank_by_feature.get(name_unnamed_column(x))) for x in names)
    distinctive = sorted((rank, index) for index, rank in enumerate(ranks) if rank is not None)
    candidates = dict.fromkeys(chain((index for _, index in distinctive), range(max_count)))
    return [names[index] for index in sorted(islice(candidates, max_count))]


def _truncate_text(value: object, max_length: int | None) -> object:
    if isinstance(value, str) and max_length is not None and len(value) > max_length:
        return f"{value[: max_length - 1]}…"
    return value
