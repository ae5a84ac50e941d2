"""Devices, chunked execution and dense linear algebra."""
