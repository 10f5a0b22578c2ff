"""Which nodes are claimed, why the others are not, and how the claimed ones are grouped."""
