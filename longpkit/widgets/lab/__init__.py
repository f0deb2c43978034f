"""`longpkit lab`."""
