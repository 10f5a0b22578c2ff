"""Programs that use the provider as its users do. Run one with `python -m examples.NAME`."""
