"""What a whole study teaches about each of its targets."""
