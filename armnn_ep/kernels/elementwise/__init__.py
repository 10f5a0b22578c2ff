"""Kernels in which each work-item has results of its own."""
