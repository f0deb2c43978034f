"""Is there an effect at all? A Bayes factor on a grid, and its null distribution."""
