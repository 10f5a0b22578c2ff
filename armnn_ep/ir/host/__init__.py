"""Floats that the host works out from sizes."""
