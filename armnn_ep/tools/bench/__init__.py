"""Times, profiles and tunes a model."""
