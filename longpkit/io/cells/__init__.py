"""One clean table from a file of any kind."""
