"""The `loomsc predict` command."""
