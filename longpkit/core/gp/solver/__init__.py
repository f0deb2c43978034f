"""Linear algebra on covariances and a noise variance per row."""
