"""Plain, single-line text of bounded length for numbers, dates and users' strings."""

import json
import re

import numpy as np

from loomsc_core.explanations.schemas import MAX_VALUE_LENGTH, Value

SECONDS_PER_DAY = 86_400
_MAX_DISPLAY_LENGTH = 40  # Of a column name or a category inside a sentence.
# Control characters, line separators and bidirectional overrides.
_CONTROL_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+")
_RULE_SYNTAX_PATTERN = re.compile(r'^$|^\s|\s$| and |[,(){}"<=>]')


def truncate_text(text: str, max_length: int = MAX_VALUE_LENGTH) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def format_text(text: str, max_length: int = _MAX_DISPLAY_LENGTH) -> str:
    return truncate_text(_CONTROL_PATTERN.sub(" ", text[: max_length + 1]), max_length)


def quote_text(text: str) -> str:
    """Return `text` as an operand of a rule, quoted if it could be read as rule syntax."""
    text = format_text(text, MAX_VALUE_LENGTH)
    return json.dumps(text, ensure_ascii=False) if _RULE_SYNTAX_PATTERN.search(text) else text


def format_number(number: float) -> str:
    """Return `number` without rounding. Separators start at 10,000, so that years have none."""
    text = f"{number + 0.0:,}" if abs(number) >= 10_000 else repr(float(number) + 0.0)
    return text.removesuffix(".0")


def format_value(value: Value | None) -> str:
    """Return `value` for a sentence; a number keeps its integer part and 4 significant digits."""
    if value is None:
        return "missing"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return format_text(value)
    return format_number(float(f"{value:.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"))


def format_share(share: float) -> str:
    """Return a percentage that is 0% or 100% only if `share` is exactly 0 or 1."""
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def format_shares(cluster_share: float, overall_share: float) -> str:
    return f"{format_share(cluster_share)} of the cluster, {format_share(overall_share)} overall"


def format_datetime(seconds: float) -> str:
    """Return seconds since 1970 in ISO 8601, without the time at midnight."""
    return str(np.datetime64(round(seconds), "s")).removesuffix("T00:00:00")
