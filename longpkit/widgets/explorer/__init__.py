"""The panel for LonGP."""
