"""Real models for the tests, examples and benchmarks. No weights are kept in git."""
