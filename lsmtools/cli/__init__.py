"""The `lsm` command. No other part of the package prints."""

from lsmtools.cli.commands import main

__all__ = ["main"]
