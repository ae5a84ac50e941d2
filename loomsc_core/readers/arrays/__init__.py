"""Block-wise validation, conversion and reshaping of numeric arrays."""
