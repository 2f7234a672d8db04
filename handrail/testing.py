"""For tests of your own tasks: the real service and database behind a pretend chat and a clock that you move."""

from handrail.bot.testing.chat import Chat
from handrail.bot.testing.clock import ManualClock

__all__ = ["Chat", "ManualClock"]
