"""The table interface that tabular formats share, and the parsing of cells and headers."""
