"""Resumable uploads by the tus protocol: a file arrives in parts, over several requests."""
