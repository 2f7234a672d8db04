"""The `handrail` command. `commands.py` declares the subcommands, and each has a module that does its work."""

from handrail.bot.cli.commands import main

__all__ = ["main"]
