"""LoomSC: arrays in, clusters out. Importing this package does not import torch."""

from typing import TYPE_CHECKING, Any

from loomsc_core.errors import InputError, LimitError, LoomError

if TYPE_CHECKING:
    from loomsc_core.estimator import LoomSC

__all__ = ["InputError", "LimitError", "LoomError", "LoomSC"]


def __getattr__(name: str) -> Any:
    if name == "LoomSC":
        from loomsc_core.estimator import LoomSC

        return LoomSC
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
