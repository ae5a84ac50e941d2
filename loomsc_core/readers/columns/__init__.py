"""Assign each column its role: feature, id, label or excluded."""
