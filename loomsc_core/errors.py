"""Exceptions of the core. Every message is safe to show to users."""

from collections.abc import Iterable
from difflib import get_close_matches


class LoomError(Exception):
    """A failure with a stable `code`, and the parameter or option at fault, if there is one."""

    def __init__(self, code: str, message: str, field: str | None = None) -> None:
        super().__init__(code, message, field)
        self.code, self.message, self.field = code, message, field

    def __str__(self) -> str:
        return self.message


class InputError(LoomError, ValueError):
    """The data or a parameter is invalid."""


class LimitError(InputError):
    """The input exceeds a documented limit."""


def suggestion(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `known_names`, or "" if none is close."""
    matches = get_close_matches(name, list(known_names), n=1, cutoff=0.5)
    return f" Did you mean {matches[0]!r}?" if matches else ""
