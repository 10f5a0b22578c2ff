"""Times every operator beside the CPU provider, to find those with the wrong algorithm."""
