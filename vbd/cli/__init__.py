"""The `vbd` command."""

from vbd.cli.app import main

__all__ = ["main"]
