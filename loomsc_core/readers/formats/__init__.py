"""One module per file format. `registry` lists them, and each is imported on first use."""
