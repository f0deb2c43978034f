"""A checked study: its design, its preparation and its checks."""
