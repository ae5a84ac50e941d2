"""From features Z to factor rows (Section III). Samples are rows here, so Z ≈ P Lᵀ."""
