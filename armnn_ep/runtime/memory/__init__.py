"""Device memory: the pool, imported memory, tensors and weights."""
