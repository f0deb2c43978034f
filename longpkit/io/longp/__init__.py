"""Projects of the original LonGP."""
