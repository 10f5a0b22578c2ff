"""Arithmetic, matrix products, reductions, scans and transforms."""
