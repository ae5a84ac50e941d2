"""Join the features of a typed table into samples."""

from collections.abc import Iterator

import numpy as np

from loomsc_core.readers.arrays.conversion import convert_dense
from loomsc_core.readers.arrays.spool import iter_slices, spool_blocks
from loomsc_core.readers.columns.typer import ColumnTyper
from loomsc_core.readers.messages import format_cell
from loomsc_core.samples import Array, ColumnSchema, Samples, TypedTable


def join_features(typer: ColumnTyper) -> tuple[Array, dict[int, int]]:
    """Return a matrix of all features, and its column for each of their positions."""
    loaded, roles, encodings = typer.loaded, typer.roles, typer.encodings
    if not encodings:
        return loaded.matrix, {position: loaded.indices[position] for position in roles.features}
    indices = {position: index for index, position in enumerate(roles.features)}
    dtypes = {loaded.matrix.dtype, *(encoding.numbers.dtype for encoding in encodings.values())}
    if any(roles.types[position] != "numeric" for position in roles.features):
        dtypes.add(np.dtype(np.float32))
    targets = [indices[position] for position in loaded.indices]

    def iterate_blocks() -> Iterator[Array]:
        for span in iter_slices((len(loaded.matrix), len(indices))):
            block = np.empty((len(indices), span.stop - span.start), np.result_type(*dtypes))
            block[targets] = loaded.matrix[span][:, list(loaded.indices.values())].T
            for position, encoding in encodings.items():
                block[indices[position]] = encoding.numbers[span]
            yield block.T

    return spool_blocks(typer.context, iterate_blocks()), indices


def _build_schema(typer: ColumnTyper, position: int) -> ColumnSchema:
    column_type, conventions = typer.roles.types[position], typer.conventions.get(position)
    date_order = conventions.date_order if conventions and column_type == "datetime" else None
    return ColumnSchema(name=typer.roles.names[position], type=column_type, date_order=date_order)


def convert_features(typer: ColumnTyper, matrix: Array, indices: list[int]) -> Samples:
    """Validate the features, and return them as an array if all are numeric."""
    context, roles, table = typer.context, typer.roles, typer.table

    def locate(row: int, feature: int) -> str:
        name = roles.names[roles.features[feature]]
        return format_cell(table.row_noun, typer.loaded.row_numbers[row], name)

    if all(roles.types[position] == "numeric" for position in roles.features):
        return convert_dense(context, matrix, indices, locate, downcast=table.is_untyped)
    context.reject_options("image_shape", reason="some features are not numeric")
    schemas = context.get_reference("column_schemas") or [
        _build_schema(typer, position) for position in roles.features
    ]
    has_mean = np.array([schema.type in ("numeric", "datetime") for schema in schemas])
    dictionaries = {
        schema.name: dictionary
        for position, schema in zip(roles.features, schemas, strict=True)
        if position in typer.encodings
        if (dictionary := typer.encodings[position].dictionary) is not None
    }
    values = convert_dense(context, matrix, indices, locate, has_mean=has_mean)
    return TypedTable(values, tuple(schemas), dictionaries)
