"""The passes that give a `TensorGraph`."""
