"""The Celery workers: claim a task, call the core, store the result."""
