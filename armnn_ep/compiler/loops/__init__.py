"""The passes that give a `NestGraph`."""
