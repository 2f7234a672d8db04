"""A chat in the terminal."""

from handrail.adapters.terminal.adapter import PLATFORM, TerminalAdapter

__all__ = ["PLATFORM", "TerminalAdapter"]
