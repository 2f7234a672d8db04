"""The `handrail` command. `commands.py` declares the subcommands, and each has a module of the same name."""

from handrail.bot.cli.commands import main

__all__ = ["main"]
