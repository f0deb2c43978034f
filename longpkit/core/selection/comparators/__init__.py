"""The methods that the LonGP paper compares itself with."""
