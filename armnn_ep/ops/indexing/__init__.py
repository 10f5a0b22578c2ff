"""Operators that read, write or order by positions in data."""
