"""The service: HTTP API, database, storage, queue and command line."""

from pathlib import Path

EXAMPLE = Path(__file__).with_name("example.csv")  # Points near three planes in 12 dimensions.
