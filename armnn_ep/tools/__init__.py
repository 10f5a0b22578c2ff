"""Checking and inspecting models. These use a stock session, like any other program."""
