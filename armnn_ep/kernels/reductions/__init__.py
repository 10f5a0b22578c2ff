"""Kernels in which work-items share a sum or a maximum."""
