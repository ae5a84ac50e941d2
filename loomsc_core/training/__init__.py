"""Training of networks and factors (Algorithm 1)."""
