"""Turns expressions into the text of OpenCL C."""
