"""Datasets: uploaded files, converted to samples by a worker."""
