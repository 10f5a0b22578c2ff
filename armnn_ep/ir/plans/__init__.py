"""The Plan, and what it was made for."""
