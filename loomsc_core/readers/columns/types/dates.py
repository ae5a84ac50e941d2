"""Datetime columns, as days since 1970-01-01 in UTC. A time alone is a fraction of a day."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loomsc_core.readers.columns.values import ColumnValues, Encoding
from loomsc_core.readers.tables import names, strings
from loomsc_core.samples import Array

_SECONDS_PER_DAY = 86_400
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_EXCEL_EPOCH = 25_569  # The serial number of 1970-01-01.
_EXCEL_RANGE = (5_000, 80_000)  # 1913 to 2119. Smaller numbers are years or counts of days.
_UNIX_RANGE = (1e8, 5e9)  # In seconds: 1973 to 2128.
_CENTURY_PIVOT = 69  # As in POSIX, the two-digit years from this one are in the 20th century.
_MONTH_NAMES = (  # In English, German, French and Spanish.
    "jan january januar janv janvier ene enero",
    "feb february februar févr février febrero",
    "mar march mär märz mrz mars marzo",
    "apr april avr avril abr abril",
    "may mai mayo",
    "jun june juni juin junio",
    "jul july juli juil juillet julio",
    "aug august août ago agosto",
    "sep sept september septembre septiembre",
    "oct october okt oktober octobre octubre",
    "nov november novembre noviembre",
    "dec december dez dezember déc décembre dic diciembre",
)
_MONTHS = {name: float(i) for i, line in enumerate(_MONTH_NAMES, 1) for name in line.split()}
_MONTH = rf"(?P<month_name>{'|'.join(_MONTHS)})\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<zone_hour>[-+]\d\d):?(?P<zone_minute>\d\d)?)?"
)
_DATES = (
    r"(?P<year>\d{4}) ?[-/.年] ?(?P<month>\d\d?) ?[-/.月] ?(?P<day>\d\d?)[日.]?",
    rf"(?P<leading>\d\d?)[-/](?P<middle>\d\d?)[-/]{_YEAR}",  # The day may be either.
    r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
    r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",  # Unlike the version number 1.2.10.
    rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
    rf"{_WEEKDAY}{_MONTH}[- ]{_DAY},?[- ]{_YEAR}",
    rf"{_MONTH}[- ](?P<year>\d{{4}})",
    r"(?P<year>(?:19|20)\d\d)[-/](?P<month>0[1-9]|1[0-2])",
    r"(?P<month>0?[1-9]|1[0-2])/(?P<year>(?:19|20)\d\d)",
)
_PATTERNS = [*(rf"{date}(?:(?:t|,? +){_TIME})?" for date in _DATES), _TIME]
_ANY_PATTERN = re.sub(r"\?P<\w+>", "?:", "|".join(_PATTERNS))
_ZERO_DATE = r"0000-00-00(?: 00:00:00)?"  # MySQL's missing date.


def matches_column(column: ColumnValues) -> bool:
    """Whether most values are spelled as dates, or are serial dates under the name of a date."""
    if pa.types.is_temporal(column.cells.type):
        return True
    if column.compute_share(column.is_number) > 0.5:
        is_date_name = names.is_date_name(column.hint)
        return is_date_name and not np.isnan(_parse_serials(column)[column.is_number]).any()
    # The first test is far quicker to compile, and rules out most columns.
    if column.compute_share(column.match(r".*\d\d.*")) <= 0.5:
        return False
    return column.compute_share(column.match(_ANY_PATTERN)) > 0.5


def encode_values(column: ColumnValues) -> Encoding:
    """Return the days, or raise `not_a_date` or `ambiguous_date`."""
    if pa.types.is_temporal(column.cells.type):
        return Encoding(_convert_temporal(column.distinct))
    days = np.full(len(column.distinct), np.nan)
    if not column.has_native_numbers:
        with suppress(pa.ArrowInvalid):  # Most files are in ISO 8601.
            instants = column.texts.filter(column.is_present).cast(pa.timestamp("us"))
            days[column.is_present] = _convert_temporal(instants)
            return Encoding(days)
    if column.is_number.any():
        days = _parse_serials(column)
    is_present = column.is_present & ~column.match(_ZERO_DATE)
    for pattern in _PATTERNS:
        is_pending = is_present & np.isnan(days)
        if is_pending.any() and (mask := is_pending & column.match(pattern)).any():
            days[mask] = _parse_dates(column, mask, pattern)
    order = column.conventions.date_order
    column.reject_values(
        is_present & np.isnan(days),
        "not_a_date",
        f"which is not a date{f' with date_order={order}' if order else ''}. Write it as "
        "2024-01-31, leave the column out with ignore_columns, or set its type with column_types.",
    )
    return Encoding(days)


def _convert_temporal(values: pa.Array) -> Array:
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    ticks = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
    per_second = _TICKS_PER_SECOND[values.type.unit]
    seconds, remainder = np.divmod(np.asarray(ticks.fill_null(0)), per_second)
    days = (seconds + remainder / per_second) / _SECONDS_PER_DAY
    return np.asarray(np.where(strings.to_mask(values.is_null()), np.nan, days))


def _count_days(year: Array, month: Array, day: Array) -> Array:
    """Return the days since 1970-01-01, or NaN where there is no such date."""
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("M8[M]")
    start, end = (
        m.astype("M8[D]").astype(np.int64) for m in (months, months + np.timedelta64(1, "M"))
    )
    is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.asarray(np.where(is_valid, start + day - 1, np.nan))


def _parse_serials(column: ColumnValues) -> Array:
    """Read each number by its magnitude: as Excel's serial date, yyyymmdd or Unix time."""
    numbers = column.plain_numbers
    if np.isnan(numbers[column.is_number]).any():
        numbers = strings.parse_numbers(column.keys, ",")[0]
    days = np.full(len(numbers), np.nan)
    mask = (numbers >= _EXCEL_RANGE[0]) & (numbers <= _EXCEL_RANGE[1])
    days[mask] = numbers[mask] - _EXCEL_EPOCH
    digits = numbers[mask := (numbers >= 1800_00_00) & (numbers < 2200_00_00)]
    days[mask] = _count_days(digits // 10_000, digits // 100 % 100, digits % 100)
    for per_second in _TICKS_PER_SECOND.values():
        seconds = numbers / per_second
        mask = (seconds >= _UNIX_RANGE[0]) & (seconds <= _UNIX_RANGE[1])
        days[mask] = seconds[mask] / _SECONDS_PER_DAY
    return days


def _parse_dates(column: ColumnValues, mask: Array, pattern: str) -> Array:
    """Return the days of the values in `mask`, which match `pattern`."""
    groups = pc.extract_regex(column.keys.filter(mask), f"^{pattern}$")
    fields = {field.name: groups.field(field.name) for field in groups.type}

    def get_number(name: str, default: float = 0) -> Array:
        if name not in fields:
            return np.full(len(groups), float(default))
        text = pc.if_else(pc.equal(fields[name], ""), str(default), fields[name])
        return np.asarray(text.cast(pa.float64()))

    year, month, day = get_number("year", 1970), get_number("month", 1), get_number("day", 1)
    year = np.where(year < 100, year + np.where(year < _CENTURY_PIVOT, 2000, 1900), year)
    if "month_name" in fields:
        month = strings.map_strings(fields["month_name"], _MONTHS)
    if "leading" in fields:
        day, month = get_number("leading"), get_number("middle")
        if _resolve_order(column, mask, day, month) == "mdy":
            day, month = month, day
    hour, is_pm = get_number("hour"), strings.match_any(fields["half"], ["pm"])
    hour = np.where(strings.match_any(fields["half"], [""]), hour, hour % 12 + 12 * is_pm)
    zone_hour = get_number("zone_hour")
    minute = get_number("minute") - np.copysign(get_number("zone_minute"), zone_hour)
    seconds = ((hour - zone_hour) * 60 + minute) * 60 + get_number("second")
    return np.asarray(
        (_count_days(year, month, day) * _SECONDS_PER_DAY + seconds) / _SECONDS_PER_DAY
    )


def _resolve_order(column: ColumnValues, mask: Array, leading: Array, middle: Array) -> str | None:
    """Return the column's date order, which a number above 12 in any of its cells decides."""
    conventions = column.conventions
    if conventions.date_order is None:
        votes = int((leading > 12).sum() - (middle > 12).sum())
        if votes or (leading > 12).any():
            conventions.date_order = "dmy" if votes >= 0 else "mdy"
        else:
            is_ambiguous = mask.copy()
            is_ambiguous[mask] = leading != middle
            problem = (
                "which could have the day or the month first. "
                "Pass date_order=dmy or date_order=mdy, or write dates as 2024-01-31."
            )
            column.reject_values(is_ambiguous, "ambiguous_date", problem, "date_order")
    return conventions.date_order
