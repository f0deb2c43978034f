"""Simulators, the demo and the Liu study."""
