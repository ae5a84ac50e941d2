"""Predictions: labeling new samples with a job's model."""
