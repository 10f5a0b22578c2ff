"""The passes that give a `FusedGraph`."""
