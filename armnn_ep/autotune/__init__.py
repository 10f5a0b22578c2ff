"""Runs candidate kernels on the device, to admit them and to choose among them."""
