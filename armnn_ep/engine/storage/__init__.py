"""Plans on disk: the cache, and compiled models."""
