"""The panel for DP-MoSt."""
