"""From preprocessed samples to features Z. `registry.ENCODERS` lists the encoders."""
