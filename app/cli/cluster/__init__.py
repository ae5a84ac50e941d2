"""The `loomsc cluster` command."""
