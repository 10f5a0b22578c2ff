"""Operators that rearrange a tensor by its sizes alone."""
