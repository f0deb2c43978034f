"""Results as words, pages and tables."""
