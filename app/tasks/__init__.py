"""The lifecycle of tasks (datasets, jobs, predictions). The database is the source of truth."""
