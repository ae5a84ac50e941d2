"""File storage: a local directory, or an object store with a local cache."""
