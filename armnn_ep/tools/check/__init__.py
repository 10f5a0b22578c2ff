"""Compares a model's outputs with the CPU provider's, and explains a mismatch."""
