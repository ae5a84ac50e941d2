"""The fitted model: chains of steps from a sample to its cluster scores."""
