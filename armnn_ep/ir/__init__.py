"""Plain data that every other layer shares: graphs, sizes, scalars, tensors, devices and Plans."""
