"""The Python side of the replay loop, which runs a Plan."""
