"""The passes that give kernels, and then a Plan."""
