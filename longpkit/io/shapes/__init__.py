"""A sample sheet and a matrix, from tables of any shape."""
