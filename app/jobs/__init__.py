"""Jobs: clustering a dataset with given parameters."""
