"""A whole column as its distinct values, from which its type is inferred."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loomsc_core.errors import InputError
from loomsc_core.readers.messages import format_cell, format_value
from loomsc_core.readers.schema import Decimal
from loomsc_core.readers.tables import strings
from loomsc_core.readers.tables.cells import MISSING_TOKENS
from loomsc_core.samples import Array, DateOrder

_MISSING_KEYS = {token.lower() for token in MISSING_TOKENS} | {"-nan"}
_MAX_STRING_BYTES = 2**30  # Arrow's string type has 32-bit offsets.


class Encoding(NamedTuple):
    """A column in the form of `TypedTable`."""

    numbers: Array
    dictionary: Array | None = None


@dataclass
class Conventions:
    """How a column spells its values. A conversion sets those that are None and that it needs."""

    decimal: Decimal | None = None
    date_order: DateOrder | None = None
    literal_tokens: list[str] | None = None  # Missing tokens that are categories, such as NA.
    separator: str | None = None  # The file's, which implies a default decimal mark.


@dataclass
class ColumnValues:
    """The cells of a column. Masks have an entry for each distinct value, in any order.

    Attributes
    ----------
    name : str
    cells : pyarrow.Array or ChunkedArray
        Strings, or a type that the file declares.
    row_numbers : ndarray of shape (n_rows,)
        With `row_noun`, these locate a cell in messages.
    hint : str
        The name as evidence of the type; empty if it is none.
    is_first : bool
        Whether no feature precedes the column.
    is_for_prediction : bool
        Whether the type is that of a training column.
    """

    name: str
    cells: pa.Array | pa.ChunkedArray
    row_numbers: Array
    row_noun: str = "row"
    conventions: Conventions = field(default_factory=Conventions)
    hint: str = ""
    is_first: bool = False
    is_for_prediction: bool = False

    def __post_init__(self) -> None:
        cells = (
            self.cells
            if isinstance(self.cells, pa.ChunkedArray)
            else pa.chunked_array([self.cells])
        )
        is_text = not (pa.types.is_temporal(cells.type) or self.has_native_numbers)
        if pa.types.is_floating(cells.type):
            cells = cells.cast(pa.float64())
        elif is_text and (cells.type != pa.string() or cells.nbytes > _MAX_STRING_BYTES):
            cells = cells.cast(pa.large_string())
        chunks = cells.dictionary_encode(null_encoding="encode").chunks  # They share a dictionary.
        distinct = chunks[-1].dictionary
        self.distinct: pa.Array = (
            distinct.cast(pa.large_string()).fill_null("") if is_text else distinct
        )
        # Each row's index into `distinct`.
        self.codes: Array = np.concatenate([chunk.indices for chunk in chunks], dtype=np.intp)
        self.counts: Array = np.bincount(self.codes, minlength=len(self.distinct))

    @property
    def has_native_numbers(self) -> bool:
        return bool(pa.types.is_integer(self.cells.type) or pa.types.is_floating(self.cells.type))

    @cached_property
    def texts(self) -> pa.Array:
        """The distinct values as they are spelled."""
        return self.distinct.cast(pa.large_string()).fill_null("")

    @cached_property
    def keys(self) -> pa.Array:
        """The distinct values in lower case and without outer spaces, so they may repeat."""
        return strings.normalize_strings(self.texts)

    @cached_property
    def is_present(self) -> Array:
        if self.distinct.type != pa.large_string():
            return ~strings.to_mask(self.distinct.is_null(nan_is_null=True))
        return ~strings.match_any(self.keys, _MISSING_KEYS)

    @cached_property
    def is_number(self) -> Array:
        return self.is_present if self.has_native_numbers else strings.match_numbers(self.keys)

    @cached_property
    def is_integer(self) -> Array:
        if self.has_native_numbers:
            return np.asarray(self.plain_numbers % 1 == 0)
        return self.match(r"[-+]?\d+(?:[.,]00?)?")

    @cached_property
    def plain_numbers(self) -> Array:
        """The values that are numbers with a decimal point, and NaN for the others."""
        if self.has_native_numbers:
            return np.asarray(self.distinct.cast(pa.float64(), safe=False))
        return strings.parse_numbers(self.keys, ".")[0]

    @cached_property
    def present_count(self) -> int:
        return int(self.counts[self.is_present].sum())

    @cached_property
    def distinct_count(self) -> int:
        return int(pc.count_distinct(self.keys.filter(self.is_present)).as_py())

    @property
    def distinct_share(self) -> float:
        return self.distinct_count / max(1, self.present_count)

    @property
    def has_fractions(self) -> bool:
        """Whether numbers that are not integers make up more than a stray share of the cells."""
        return self.compute_share(self.is_number & ~self.is_integer) > 0.01

    def match(self, pattern: str) -> Array:
        return strings.match_pattern(self.keys, pattern)

    def compute_share(self, mask: Array) -> float:
        """Return the share of the non-missing cells whose value is in `mask`."""
        return float(self.counts[mask & self.is_present].sum() / max(1, self.present_count))

    def compute_mean(self, measure: Callable[[pa.Array], pa.Array]) -> float:
        """Return the mean of a function of `keys` over the non-missing cells."""
        total = (np.asarray(measure(self.keys)) * self.counts)[self.is_present].sum()
        return float(total / max(1, self.present_count))

    def reject_values(
        self, mask: Array, code: str, problem: str, option: str | None = None
    ) -> None:
        """Raise InputError for the first cell whose value is in `mask`, if there is one."""
        if mask.any():
            row = int(mask[self.codes].argmax())
            location = format_cell(self.row_noun, int(self.row_numbers[row]), self.name)
            value = format_value(self.texts[int(self.codes[row])].as_py())
            raise InputError(code, f"{location} holds {value}, {problem}", option)


def encode_dictionary(values: pa.Array, is_present: Array) -> Encoding:
    """Return the index of each present value among the sorted distinct ones, and those."""
    dictionary = values.filter(is_present).unique().sort()
    indices = np.asarray(pc.index_in(values, dictionary).fill_null(0))
    entries = np.array(dictionary.to_pylist(), np.dtypes.StringDType())
    return Encoding(np.where(is_present, indices, np.nan), entries)
