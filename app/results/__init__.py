"""The results of jobs that succeeded."""
