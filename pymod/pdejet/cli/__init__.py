"""The `pdejet` command."""

from pdejet.cli.main import main

__all__ = ["main"]
