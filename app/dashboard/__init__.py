"""The web dashboard at `/`: static files that call the public API."""
