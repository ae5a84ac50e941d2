"""Find row numbers and class codes among numeric columns, and rows of summary statistics."""

from collections.abc import Callable
from functools import partial
from itertools import compress
from math import isqrt, prod
from typing import Any

import numpy as np

from loomsc_core.errors import InputError
from loomsc_core.readers.columns.roles import Roles
from loomsc_core.readers.context import ReadContext, is_disabled
from loomsc_core.readers.messages import format_value
from loomsc_core.samples import Array

_MIN_ROWS = 10  # With fewer rows, any pattern can be coincidental.
_PROBE_VALUES = 2**17
MAX_SUMMARY_ROWS = 6
_SUM_TOLERANCE = 1e-4
_ROUNDING_TOLERANCE = 0.05  # In standard deviations: spreadsheets export rounded statistics.
_STATISTICS: dict[tuple[str, ...], Callable[..., Any]] = {
    ("total", "totals", "sum", "summe", "gesamt"): np.nansum,
    ("mean", "average", "avg", "mittelwert", "moyenne"): np.nanmean,
    ("median",): np.nanmedian,
    ("min", "minimum"): np.nanmin,
    ("max", "maximum"): np.nanmax,
    ("sd", "std", "stdev", "deviation"): partial(np.nanstd, ddof=1),
    ("count", "n"): lambda values, axis: np.isfinite(values).sum(axis),
}


def infer_numeric_roles(
    context: ReadContext, roles: Roles, matrix: Array, indices: dict[int, int], infer_label: bool
) -> None:
    """Exclude numeric columns of row numbers or class codes, or warn if that is uncertain.

    Parameters
    ----------
    context : ReadContext
        The file, options and limits. Receives the reading and warnings.
    roles : Roles
        The roles so far; updated in place.
    matrix : Array
        Shape (n_samples, n_columns).
    indices : dict[int, int]
        The column of `matrix` for the position of each feature whose type was inferred as numeric.
    infer_label : bool
        Whether to search for a label column.
    """
    shape, n_features = context.options.image_shape, len(roles.features)
    is_given = roles.is_fixed or context.reference_layout or (shape and prod(shape) == n_features)
    if is_given or n_features < 2 or len(matrix) < 4:
        return
    if not is_disabled(context.options.id_column):
        is_row_numbers = find_row_numbers(matrix, list(indices.values()), n_features)
        for position in (p for p, index in indices.items() if index in is_row_numbers):
            name = roles.names[position]
            if is_row_numbers[indices[position]]:
                roles.exclude(position, "row_numbers")
            else:
                context.warn(
                    "possible_id_column",
                    f"Column {format_value(name)} holds distinct integers, and was kept as a "
                    f"feature. If it holds ids, pass id_column={name:.60}.",
                )
        roles.drop_excluded()
    needs_label = infer_label and roles.label is None and not context.options.label_column
    is_numeric = all(position in indices for position in roles.features)
    if needs_label and is_numeric and len(matrix) >= _MIN_ROWS and len(roles.features) > 1:
        _find_label_column(context, roles, matrix, indices)
        roles.drop_excluded()


def _are_integers(values: Array) -> Array:
    return np.asarray((values == np.floor(values)).all(axis=0))


def find_row_numbers(matrix: Array, indices: list[int], feature_count: int) -> dict[int, bool]:
    """Find the columns that number the rows.

    Parameters
    ----------
    matrix : Array
        Shape (n_samples, n_columns).
    indices : list[int]
        The columns to test.
    feature_count : int
        How many features the table has, of any type.

    Returns
    -------
    dict[int, bool]
        True for a column of row numbers, and False for one that may hold ids.
    """
    if not indices:
        return {}
    head = matrix[:_MIN_ROWS, indices].astype(np.float64)
    is_integer, is_candidate = _are_integers(head), (np.diff(head, axis=0) == 1).all(axis=0)
    is_candidate[0] = True
    candidates = list(compress(indices, is_integer & is_candidate))
    if len(candidates) > 3 or len(candidates) == feature_count:
        return {}  # With this many consecutive columns, they are data.
    findings = {}
    for index in candidates:
        if len(np.unique(matrix[:_MIN_ROWS, index])) < len(head):
            continue
        column = matrix[:, index].astype(np.float64)
        steps = np.diff(np.sort(column))
        is_increasing, has_min_rows = (np.diff(column) > 0).all(), len(column) >= _MIN_ROWS
        is_range = (steps == 1).all() and (is_increasing or column.min() in (0, 1))
        is_unique = (steps > 0).all() and _are_integers(column)
        is_distinctive = is_unique and (is_increasing or not is_integer[1:].any())
        is_curve = feature_count == len(indices) == 2  # Then the range may be its x.
        if is_range and has_min_rows and not is_curve:
            findings[index] = True
        elif is_distinctive and (has_min_rows or (is_range and is_increasing)):
            findings[index] = False
    return findings


def _are_class_codes(column: Array) -> bool:
    codes = np.unique(column).astype(np.float64)
    is_dense = codes[0] in (0, 1) and _are_integers(codes) and codes[-1] < 1.5 * len(codes) + 1
    return bool(1 < len(codes) <= len(column) / 3 and (is_dense or codes.tolist() == [-1, 1]))


def _is_image_size(context: ReadContext, size: int) -> bool:
    if context.options.image_shape:
        return prod(context.options.image_shape) == size
    return size >= 64 and any(depth * isqrt(size // depth) ** 2 == size for depth in (1, 3))


def _find_label_column(
    context: ReadContext, roles: Roles, matrix: Array, indices: dict[int, int]
) -> None:
    step = max(1, len(matrix) // max(64, _PROBE_VALUES // matrix.shape[1]))
    probe = np.asarray(matrix[::step])
    for position in (roles.features[-1], roles.features[0]):
        if not (_are_integers(probe[:, indices[position]]) and probe[:, indices[position]].any()):
            continue
        if not _are_class_codes(column := np.asarray(matrix[:, indices[position]])):
            continue
        features = probe[:, [indices[p] for p in roles.features if p != position]]
        class_sizes = np.unique(column, return_counts=True)[1]
        n_classes, max_code, max_feature = len(class_sizes), column.max(), features.max()
        n_levels = 1 + np.count_nonzero(np.diff(np.sort(features, axis=0), axis=0), axis=0)
        is_finer = (n_levels > 2 * n_classes) | ~_are_integers(features)
        is_distinctive = is_finer.sum() > 0.9 * np.count_nonzero(n_levels > 1)
        is_sorted = np.count_nonzero(np.diff(column)) == n_classes - 1
        is_not_pixel = class_sizes.max() < 0.7 * len(column) and max_feature > max_code
        is_image = _is_image_size(context, features.shape[1])
        is_image_label = is_image and (context.options.image_shape or is_not_pixel)
        if not (is_distinctive or is_sorted or is_image_label or max_code > 2 * max_feature):
            continue
        name = roles.names[position]
        if name.isdecimal() and is_image_label:  # A column beside the pixels is not one of them.
            roles.exclude(position, "label")
        else:
            context.warn(
                "possible_label_column",
                f"Column {format_value(name)} holds only {n_classes} distinct integers, and was "
                f"kept as a feature. If they are classes, pass label_column={name:.60}.",
            )
        return


def check_summary_rows(
    columns: list[Array], captions: dict[int, set[str]], row_numbers: Array, row_noun: str
) -> None:
    """Raise `total_row` if one of the last rows is a statistic of the preceding rows.

    Parameters
    ----------
    columns : list[Array]
        The numeric columns, each of shape (n_samples,).
    captions : dict[int, set[str]]
        By row index, the words that may name a statistic. Only a sum is detected without its name.
    row_numbers : Array
        Each row's number in the file, of shape (n_samples,).
    row_noun : str
        The format's term for a row in messages.
    """
    for index in range(max(2, len(row_numbers) - MAX_SUMMARY_ROWS), len(row_numbers)):
        words = captions.get(index, set())
        statistics = [function for names, function in _STATISTICS.items() if words & set(names)]
        row = np.array([column[index] for column in columns], np.float64)
        probed = np.flatnonzero(np.isfinite(row) & (row != 0))[:8]
        may_be_total = index >= 5 and len(probed) >= 2
        if not len(probed) or not (statistics or may_be_total):
            continue
        first_total = np.nansum(columns[probed[0]][:index], dtype=np.float64)
        if not (statistics or np.isclose(first_total, row[probed[0]], rtol=_SUM_TOLERANCE, atol=0)):
            continue
        preceding, row = np.array([columns[i][:index] for i in probed], np.float64).T, row[probed]
        is_total = np.isclose(np.nansum(preceding, axis=0), row, rtol=_SUM_TOLERANCE, atol=0)
        is_summary = may_be_total and (is_total & (np.count_nonzero(preceding, axis=0) > 3)).all()
        for function in statistics:
            tolerance = _ROUNDING_TOLERANCE * np.nanstd(preceding, axis=0)
            is_summary |= (np.abs(function(preceding, axis=0) - row) < tolerance).mean() > 0.7
        if is_summary:
            raise InputError(
                "total_row",
                f"{row_noun.capitalize()} {row_numbers[index]:,} holds totals or other statistics "
                "of the rows above it, not a sample. Remove it.",
            )
