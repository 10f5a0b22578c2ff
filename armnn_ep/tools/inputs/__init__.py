"""Inputs for the tools: from files, or generated."""
