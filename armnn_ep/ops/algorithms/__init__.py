"""Sorts, transforms and other methods that operators share. No operator is defined here."""
