"""A partition's life: its options, its Plans, and a new one whenever the guards of all fail."""
