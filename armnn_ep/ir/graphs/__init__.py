"""A partition at each level of the compiler: tensors, fusions and loop nests."""
