"""Files in, a Study out."""
