"""The syntax of Weka's ARFF: attribute declarations, and dense and sparse rows.

scipy's reader has neither string attributes nor sparse rows. liac-arff has no date attributes,
and its last release was in 2020.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from loomsc_core.errors import InputError
from loomsc_core.readers.errors import make_format_error, make_no_samples_error
from loomsc_core.readers.messages import format_value

type Line = tuple[int, str]  # Its number in the file, from 1, and its text.
type Value = str | None  # None is missing.

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|\w+)\s*(.*)", re.IGNORECASE)
# A value and what ends it. Weka also separates by white space, but others leave "a b" unquoted.
_FIELD = re.compile(rf"\s*+({_QUOTED}|[^,%}}]*+)\s*+(,|[%}}]|$)")
_SPARSE_FIELD = re.compile(rf"\s*+([0-9]+)\s++({_QUOTED}|[^,}}]*+)\s*+([,}}])")
_SPACED_FIELD = re.compile(rf"{_QUOTED}|[^\s,]+")
_WEIGHT = re.compile(r",\s*\{[0-9.eE+-]+\}$")
_SPECIAL = re.compile(r"""['"%{\s]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC_TYPES = ("numeric", "real", "integer")
# Java's SimpleDateFormat, in which a date attribute declares its format, to strptime.
_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"}
_DATE_FIELDS |= {"dd": "%d", "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "a": "%p"}
_DATE_FIELDS |= {"mm": "%M", "ss": "%S", "SSS": "%f", "EEEE": "%A", "EEE": "%a", "Z": "%z"}
_DATE_FIELDS |= {"XXX": "%z", "X": "%z"}


@dataclass(frozen=True)
class Attribute:
    """A declared column."""

    name: str
    type: Literal["numeric", "nominal", "string", "date"]
    categories: tuple[str, ...] = ()
    date_format: str | None = None  # For strptime; None is ISO 8601.

    @property
    def default(self) -> Value:
        """The value that a sparse row omits."""
        return "0" if self.type == "numeric" else next(iter(self.categories), None)

    def parse_date(self, line_number: int, value: str) -> str:
        """Return a value of a date attribute in ISO 8601."""
        try:
            if self.date_format:
                return datetime.strptime(value, self.date_format).isoformat()
            return datetime.fromisoformat(value).isoformat()
        except ValueError as error:
            cause = f"{format_value(value)} is not in the date format of {format_value(self.name)}"
            raise make_syntax_error(line_number, cause) from error


def make_syntax_error(line_number: int, cause: str) -> InputError:
    message = f"Line {line_number:,} of the ARFF file is invalid: {cause}. Correct or remove it."
    return InputError("broken_file", message)


def read_attributes(lines: Iterator[Line]) -> list[Attribute]:
    """Consume the header, up to and including `@data`."""
    attributes: list[Attribute] = []
    for number, line in lines:
        keyword = line.split(maxsplit=1)[0].lower()
        if keyword == "@data" and attributes:
            return attributes
        if keyword == "@attribute":
            while "{" in line and "}" not in line and (following := next(lines, None)):
                line += following[1]  # A list of categories may span lines.
            attributes.append(_parse_attribute(number, line))
        elif not keyword.startswith("@"):  # KEEL adds @inputs and @outputs.
            raise make_syntax_error(number, "@attribute or @data is expected")
    raise make_no_samples_error()


def _parse_attribute(number: int, line: str) -> Attribute:
    if not (match := _ATTRIBUTE.fullmatch(line)):
        raise make_syntax_error(number, "an attribute needs a name and a type")
    name, keyword, rest = _unquote(match[1]) or "?", match[2].lower(), match[3]
    if keyword == "{":
        return Attribute(name, "nominal", tuple(value or "?" for value in _split_fields(rest)))
    if keyword in _NUMERIC_TYPES or keyword == "string":
        return Attribute(name, "string" if keyword == "string" else "numeric")
    if keyword == "date":
        pattern = next(iter(_split_fields(rest)), None)
        return Attribute(name, "date", date_format=_convert_date_format(pattern or "") or None)
    description = f"ARFF with an attribute of type {format_value(keyword)}, in line {number:,}"
    raise make_format_error(f"{description}. Use numeric, nominal, string or date attributes")


def _convert_date_format(pattern: str) -> str:
    def convert(match: re.Match[str]) -> str:
        return match[1] if match[1] is not None else _DATE_FIELDS.get(match[0], match[0])

    return re.sub(r"'([^']*)'|([A-Za-z])\2*", convert, pattern)


def _unquote(field: str) -> Value:
    if len(field) > 1 and field[0] == field[-1] and field[0] in "'\"":
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), field[1:-1])
    return None if field == "?" else field


def _split_fields(text: str) -> list[Value]:
    """Split at commas, up to a comment or a closing brace."""
    values, start = [], 0
    while match := _FIELD.match(text, start):
        values.append(_unquote(match[1].strip()))
        if match[2] != ",":
            break
        start = match.end()
    return values


def parse_dense_row(number: int, line: str, width: int) -> list[Value]:
    """Return a row's `width` values. Any instance weight is dropped."""
    values: list[Value]
    if _SPECIAL.search(line):
        line = _WEIGHT.sub("", line)
        if len(values := _split_fields(line)) < width:
            values = list(map(_unquote, _SPACED_FIELD.findall(line)))
    else:
        values = [None if value == "?" else value for value in line.split(",")]
    if len(values) < width or any(values[width:]):
        raise InputError(
            "ragged_row",
            f"Line {number:,} has {len(values):,} values where the header declares {width:,} "
            "attributes. Complete or remove it, and put quotes around text that holds a comma.",
        )
    return values[:width]


def parse_sparse_row(number: int, line: str, width: int) -> dict[int, Value]:
    """Return the values that a row in braces lists, by attribute index."""
    values: dict[int, Value] = {}
    start = 1
    while match := _SPARSE_FIELD.match(line, start):
        if (index := int(match[1])) >= width:
            raise make_syntax_error(number, f"index {index:,} is past the {width:,} attributes")
        values[index], start = _unquote(match[2].strip()), match.end()
        if match[3] == "}":
            return values
    if not line[start:].lstrip().startswith("}"):
        raise make_syntax_error(number, "a sparse row is {index value, index value}")
    return values
