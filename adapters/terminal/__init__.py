"""A chat in the terminal."""

from handrail.adapters.terminal.adapter import TerminalAdapter

__all__ = ["TerminalAdapter"]
