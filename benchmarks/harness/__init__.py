"""Real servers on loopback, shared by tests and benchmarks. It does not import pytest."""
