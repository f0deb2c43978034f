"""Two tables in memory, brought to matching rows and plain types."""
