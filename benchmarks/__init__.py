"""Scripts that time the provider beside its peers. docs/performance.md has their results."""
