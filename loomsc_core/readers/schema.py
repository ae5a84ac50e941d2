"""The options and limits of a read, and the stored description of its result."""

import codecs
import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt

from loomsc_core.errors import LimitError
from loomsc_core.params import parse_model
from loomsc_core.samples import ColumnSchema, ColumnType, DateOrder

MAX_LISTED = 100  # Entries in one list of a Reading.
MAX_TYPED = 1000  # Entries in `Reading.column_types`.
MAX_NAME_LENGTH = 200  # Characters in one name of a Reading.


def _split_list(value: object, separators: str) -> object:
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith('["'):  # JSON, for names that hold commas.
        return json.loads(value)
    return [part.strip() for part in re.split(separators, value) if part.strip()]


def _parse_names(value: object) -> object:
    return _split_list(value, ",")


def _parse_shape(value: object) -> object:
    return _split_list(value.strip("()[] ") if isinstance(value, str) else value, r"[xX×*,\s]")


def _to_lowercase(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _parse_column_types(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("{"):
        return json.loads(value)
    entries = (entry.rpartition(":") for entry in value.split(",") if entry.strip())
    return {name.strip(): column_type.strip() for name, _, column_type in entries}


def _normalize_encoding(name: str) -> str:
    try:
        "".encode(name)  # Also rejects codecs that are not text encodings, such as zlib.
    except LookupError as error:
        raise ValueError(name) from error
    return codecs.lookup(name).name


Names = Annotated[tuple[str, ...], Field(min_length=1), BeforeValidator(_parse_names)]
ImageShape = Annotated[
    tuple[PositiveInt, ...], Field(min_length=2, max_length=3), BeforeValidator(_parse_shape)
]
ImageOrder = Literal["row", "column", "planar"]
ColumnTypes = Annotated[
    dict[
        Annotated[str, Field(min_length=1)], Annotated[ColumnType, BeforeValidator(_to_lowercase)]
    ],
    BeforeValidator(_parse_column_types),
]
Decimal = Literal[".", ","]
Missing = Literal["auto", "error", "mean"]
Reason = Literal["id", "label", "row_numbers", "date", "text", "empty", "metadata", "ignored"]


class ReadOptions(BaseModel):
    """How to read a file. An option that is None is inferred from the file."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    label_column: str | None = Field(
        None, description="The column of known classes: a name, a position from 0, or none."
    )
    id_column: str | None = Field(
        None, description="The column of sample ids: a name, a position from 0, or none."
    )
    columns: Names | None = Field(
        None, description="The feature columns: names or positions from 0, as in a,b or 2-9."
    )
    ignore_columns: Names | None = Field(
        None, description="Columns to leave out: names or positions from 0, as in a,b or 2-9."
    )
    column_types: ColumnTypes | None = Field(
        None,
        description="Types for columns, as in zip:categorical,notes:text or a JSON object: "
        "numeric, categorical, boolean, datetime, text or identifier.",
    )
    missing: Annotated[Missing, BeforeValidator(_to_lowercase)] | None = Field(
        None,
        description="What a missing value does: auto (the default) leaves it to the model, "
        "error refuses it, and mean takes its column's mean.",
    )
    transpose: bool | None = Field(
        None, description="Whether samples lie in columns, as with genes in rows: true or false."
    )
    image_shape: ImageShape | None = Field(
        None, description="Height, width and any channels of an image, as in 32x32 or 32x32x3."
    )
    image_order: Annotated[ImageOrder, BeforeValidator(_to_lowercase)] | None = Field(
        None,
        description="How images were flattened: row, column (as in MATLAB) "
        "or planar (one channel after another).",
    )
    key: str | None = Field(
        None, description="The name of the array or sheet to read, where a file holds several."
    )
    header: bool | None = Field(
        None, description="Whether a table's first row names its columns: true or false."
    )
    decimal: Decimal | None = Field(
        None, description="The decimal mark of numbers written as text: a point or a comma."
    )
    date_order: Annotated[DateOrder, BeforeValidator(_to_lowercase)] | None = Field(
        None, description="How to read a date such as 01/02/2024: dmy (day first) or mdy."
    )
    encoding: Annotated[str, AfterValidator(_normalize_encoding)] | None = Field(
        None, description="The text encoding, as a Python codec name: shift_jis, gbk, cp1251."
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate options from any interface.

        Parameters
        ----------
        values : Mapping[str, Any]
            Typed values or their text forms. Empty strings are ignored.

        Returns
        -------
        ReadOptions
            The validated options.

        Raises
        ------
        InputError
            If an option is unknown or its value is invalid.
        """
        non_blank_values = {name: value for name, value in values.items() if value != ""}
        return parse_model(cls, non_blank_values, "option")


class Limits(BaseModel):
    """Limits on the size and memory of one file."""

    max_decoded_bytes: PositiveInt = Field(
        16 * 2**30, description="The most bytes that a file may unpack or decode to."
    )
    max_samples: PositiveInt = Field(10_000_000, description="The most samples in a file.")
    max_features: PositiveInt = Field(
        2_000_000, description="The most values in one sample, zeros of a sparse matrix included."
    )
    max_archive_members: PositiveInt = Field(
        1_000_000, description="The most files in an archive, or arrays in a file."
    )
    max_image_pixels: PositiveInt = Field(
        80_000_000, description="The most pixels in one image of an archive."
    )
    max_loaded_bytes: PositiveInt = Field(
        2 * 2**30,
        description="The most memory for what can only be read whole: "
        "a workbook, a JSON document, a MATLAB v5 file or a sparse matrix.",
    )
    max_compression_ratio: PositiveInt = Field(
        500, description="How many times its own size a file may unpack to, once past 256 MiB."
    )

    def enforce(self, limit: str, amount: int, unit: str) -> None:
        """Raise LimitError if `amount`, counted in `unit`, exceeds the field named `limit`."""
        maximum = getattr(self, limit)
        if amount > maximum:
            raise LimitError(
                "limit_exceeded",
                f"The file holds at least {amount:,} {unit}; the limit is {maximum:,}. "
                f"Send less, or raise LOOMSC_{limit.upper()}.",
            )


class SetAside(BaseModel):
    name: str
    reason: Reason


class Reading(BaseModel):
    """How a file was read. Each list stops at 100 entries; its count is complete."""

    format: str
    compression: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: Decimal | None = None
    header: bool | None = Field(None, description="Whether a row of the table named its columns.")
    skipped_rows: int = Field(0, description="Rows of titles or units above the data.")
    key: str | None = Field(None, description="The array or sheet that holds the samples.")
    transposed: bool = Field(False, description="Whether samples lay along the last axis.")
    id_column: str | None = None
    label_column: str | None = None
    n_classes: int | None = None
    columns: list[str] = Field([], description="The columns used as features.")
    n_columns: int | None = None
    column_types: dict[str, ColumnType] = Field(
        {},
        description="The type of each column of a table, by name. Of more than 1,000 columns, "
        "only the first 100 and those that are not numeric.",
    )
    set_aside: list[SetAside] = []
    n_set_aside: int = 0
    n_missing: int = Field(0, description="Missing values among the features, filled or not.")
    n_filled: int = Field(0, description="Missing values replaced by their column's mean.")
    sparse: bool = False
    image_order: ImageOrder | None = Field(None, description="Set where flat rows became images.")


class Layout(BaseModel):
    """The settings needed to read another file in the same way as this one."""

    sample_shape: tuple[int, ...]
    dtype: str = "float32"
    columns: list[str] | None = Field(None, description="The feature columns, if they had names.")
    column_schemas: list[ColumnSchema] | None = Field(
        None, description="The name and type of each feature, unless all are numeric."
    )
    date_orders: dict[str, DateOrder] = Field({}, description="By column, where one applied.")
    literal_tokens: dict[str, list[str]] = Field(
        {}, description="By column, the missing tokens that are categories, such as NA."
    )
    header: bool | None = None
    file_width: int | None = Field(None, description="How many columns the file had in all.")
    positions: list[int] | None = Field(None, description="The features among them, if not all.")
    id_position: int | None = None
    label_position: int | None = None
    id_column: str | None = None
    label_column: str | None = None
    decimal: Decimal | None = None
    key: str | None = None
    transposed: bool = False
    image_order: ImageOrder | None = None
    missing: Missing | None = Field(None, description="The `missing` option; None means error.")
    encoding: str | None = Field(None, description="The `encoding` option.")
    pixel_range: tuple[float, float] | None = Field(
        None, description="Black and white in images of more than 8 bits."
    )
