"""A module for each compiler. Each has a class that fits `interface.Compiler`."""
