"""Build a dataset from a table or an array: samples, ids, labels, reading and layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from loomsc_core.errors import InputError
from loomsc_core.readers.arrays.conversion import convert_dense, convert_sparse
from loomsc_core.readers.columns import inference
from loomsc_core.readers.columns.annotations import convert_ids, encode_labels
from loomsc_core.readers.columns.features import convert_features, join_features
from loomsc_core.readers.columns.loading import load_columns, select_columns
from loomsc_core.readers.columns.recording import record_roles, record_types
from loomsc_core.readers.columns.roles import Roles, assign_roles
from loomsc_core.readers.columns.transposition import is_transposed, read_transposed
from loomsc_core.readers.columns.typer import ColumnTyper
from loomsc_core.readers.columns.values import ColumnValues
from loomsc_core.readers.context import ReadContext
from loomsc_core.readers.dataset import Dataset, get_matrix, to_id_array
from loomsc_core.readers.messages import format_list, format_value
from loomsc_core.readers.schema import Layout
from loomsc_core.readers.tables.arrow import wrap_arrow_table
from loomsc_core.readers.tables.cells import Cell, to_raw_text, to_text
from loomsc_core.readers.tables.grid import format_rows
from loomsc_core.readers.tables.table import Columns, Table
from loomsc_core.samples import Array, Samples

type Annotation = Sequence[Cell] | None  # A value for each sample, or for each feature.


def assemble_table(context: ReadContext, table: Table) -> Dataset:
    """Read a table in one pass, and assign a type and a role to each column.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    table : Table
        The table, which is consumed.

    Returns
    -------
    Dataset
        Without an id column, its ids are data-row indices if empty rows were skipped.

    Raises
    ------
    InputError
        If no feature remains, or a feature has a cell that is invalid for its type.
    """
    if is_transposed(context, table.columns):
        return assemble_array(context, *read_transposed(context, table))
    roles = assign_roles(context, table.columns)
    _require_features(roles)
    loaded = load_columns(context, table, select_columns(table.columns, roles))
    inferred = set(roles.features) - roles.types.keys()
    typer = ColumnTyper(context, table, roles, loaded)
    typer.assign_types()
    _require_features(roles)
    matrix, indices = join_features(typer)
    numeric = {p: i for p, i in indices.items() if p in inferred and roles.types[p] == "numeric"}
    inference.infer_numeric_roles(context, roles, matrix, numeric, infer_label=True)
    typer.warn_of_class_columns()
    samples = convert_features(typer, matrix, [indices[p] for p in roles.features])
    labels = None if roles.label is None else typer.get_values(roles.label)
    source_indices = _report_skipped_rows(context, loaded.row_numbers, table.row_noun)
    dataset = _build_dataset(context, samples, None, labels)
    dataset.ids = source_indices if roles.id is None else convert_ids(typer.get_cells(roles.id))
    record_roles(context, dataset, roles, table.columns)
    record_types(typer, dataset)
    return dataset


def _report_skipped_rows(context: ReadContext, row_numbers: Array, noun: str) -> Array | None:
    """Warn of skipped rows. If any precede a sample, return each sample's data-row index."""
    footers = format_rows(noun, context.footer_rows)
    context.warn("footer_rows", "Skipped as notes below the data: {}.", footers)
    skipped = sorted(number for number in context.empty_rows if number < row_numbers[-1])
    advice = "Join labels to rows by id; without an id column, ids are data-row numbers from 0."
    message = f"Skipped because every cell is empty: {{}}. {advice}"
    context.warn("empty_rows", message, (f"{noun} {number:,}" for number in skipped))
    return np.arange(len(row_numbers)) + np.searchsorted(skipped, row_numbers) if skipped else None


def assemble_array(
    context: ReadContext,
    values: Samples,
    ids: Annotation = None,
    labels: Annotation = None,
    feature_names: Annotation = None,
) -> Dataset:
    """Build a dataset from an array with samples along its first axis.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    values : Samples
        A dense array of 2 to 4 axes, or a canonical CSR array.
    ids : Annotation
        The id of each sample, if the file stores ids separately.
    labels : Annotation
        The class of each sample, likewise.
    feature_names : Annotation
        The name of each column of a 2-D array. With the `transpose` option, these and `ids` swap,
        unless `context.reading.transposed` says that the format has oriented the array.

    Returns
    -------
    Dataset
        For a 2-D array, without the columns that are inferred to be ids or labels.
    """

    def locate(row: int, feature: int) -> str:
        if values.ndim == 2:
            return f"Row {row:,}, column {roles.features[feature]:,}, counting from 0,"
        index = ", ".join(map(str, np.unravel_index(feature, values.shape[1:])))
        return f"Sample {row:,}, pixel ({index}), counting from 0,"

    def get_column(position: int) -> Any:
        return (values[:, position] if is_dense else values[:, [position]].toarray()[:, 0]).tolist()

    if values.ndim > 2:
        context.reject_options(
            "columns", "ignore_columns", "column_types", reason="the samples are images"
        )
    if context.options.transpose and not context.reading.transposed:
        values, ids, labels, feature_names = (
            _transpose_array(context, values),
            feature_names,
            None,
            ids,
        )
    if values.ndim > 2:
        return _build_dataset(context, convert_dense(context, values, None, locate), ids, labels)
    is_dense, width = isinstance(values, np.ndarray), values.shape[1]
    names = None if feature_names is None else list(map(to_text, feature_names))
    if context.options.column_types or context.get_reference("column_schemas"):
        return _assemble_typed_array(context, values, ids, labels, names)
    columns = Columns(names, ["number"] * width, lambda _: ())
    roles = assign_roles(context, columns)
    _require_features(roles)
    if is_dense:
        if names is None:
            indices = {position: position for position in roles.features}
            inference.infer_numeric_roles(
                context, roles, values, indices, infer_label=labels is None
            )
        samples = convert_dense(context, values, roles.features, locate)
    else:
        is_complete = roles.features == list(range(width))
        selected = values if is_complete else values[:, roles.features].sorted_indices()
        samples = convert_sparse(context, selected, locate)
    ids = get_column(roles.id) if ids is None and roles.id is not None else ids
    labels = labels if roles.label is None else get_column(roles.label)
    dataset = _build_dataset(context, samples, ids, labels)
    record_roles(context, dataset, roles, columns)
    return dataset


def _transpose_array(context: ReadContext, values: Samples) -> Samples:
    context.reading.transposed = True
    context.reading.id_column = context.reading.label_column = None
    values = np.moveaxis(values, -1, 0) if isinstance(values, np.ndarray) else values.T.tocsr()
    context.check_shape(values.shape)
    return values


def _assemble_typed_array(
    context: ReadContext,
    values: Samples,
    ids: Annotation,
    labels: Annotation,
    names: list[str] | None,
) -> Dataset:
    """Read a matrix as a table, because some of its columns are not numeric."""
    if not isinstance(values, np.ndarray):
        message = "A sparse matrix has only numeric columns. Save it as a dense array or a table."
        raise InputError("invalid_option", message, "column_types")
    arrays = [column.astype(np.float64) for column in values.T]
    table = wrap_arrow_table(context, pa.table(arrays, names or [""] * len(arrays)))
    table.columns.names = names
    context.override_option("transpose", False)
    dataset = assemble_table(context, table)
    _add_annotations(dataset, ids, labels)
    return dataset


def _build_dataset(
    context: ReadContext, samples: Samples, ids: Annotation, labels: Annotation | ColumnValues
) -> Dataset:
    reading = context.reading
    layout = Layout(
        sample_shape=samples.shape[1:],
        dtype=get_matrix(samples).dtype.name,
        missing=context.get_missing_policy(),
        encoding=context.options.encoding,
        **reading.model_dump(include={"decimal", "key", "transposed", "image_order", "header"}),
    )
    dataset = Dataset(
        samples, reading, layout, None, None, context.warnings, context.filled_indices
    )
    _add_annotations(dataset, ids, labels)
    return dataset


def _add_annotations(dataset: Dataset, ids: Annotation, labels: Annotation | ColumnValues) -> None:
    if ids is not None:
        dataset.ids = to_id_array(list(map(to_raw_text, ids)))
    if labels is not None and (codes := encode_labels(labels)) is not None:
        dataset.labels, dataset.reading.n_classes = codes, int(codes.max()) + 1


def _require_features(roles: Roles) -> None:
    if not roles.features:
        excluded = sorted(roles.excluded.items())
        names = format_list(f"{format_value(roles.names[p])} ({reason})" for p, reason in excluded)
        message = f"No column is left to cluster. Excluded: {names}."
        raise InputError("no_features", f"{message} Check the separator, or pass columns.")
