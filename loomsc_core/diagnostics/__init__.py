"""Measurements of the affinity that gave the labels, in time linear in n."""

from loomsc_core.diagnostics.builder import explain

__all__ = ["explain"]
