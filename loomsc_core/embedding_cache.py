"""Storage for the output of pretrained networks between fits. It imports no torch."""

from typing import Protocol

from loomsc_core.samples import Array


class EmbeddingCache(Protocol):
    """A mapping that may lose entries at any time; a `dict` is one.

    A key is 64 hexadecimal digits that identify the network and its inputs. A value is a float16
    array (n_inputs, width), which the fit only reads.
    """

    def get(self, key: str, /) -> Array | None:
        """Return the stored array, or None."""

    def __setitem__(self, key: str, value: Array, /) -> None:
        """Store an array."""
