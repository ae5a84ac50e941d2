"""Candidate clusterings of the landmarks. `registry.GENERATORS` lists their generators."""
