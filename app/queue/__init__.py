"""The message queue between the API and the workers."""
