"""Benchmarks, and the harness of real servers that the tests also use."""
