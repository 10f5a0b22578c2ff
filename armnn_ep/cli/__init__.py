"""The `armnn-ep` command."""

from armnn_ep.cli.commands import main

__all__ = ["main"]
