"""The commands, what they print, and the settings file."""

from reportgen.cli.commands import main

__all__ = ["main"]
