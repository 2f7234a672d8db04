"""The one seam that `handrail.testing` needs inside a run."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Literal

Moment = Literal["before", "after"]

rehearsal: ContextVar[Callable[[Moment, str], None] | None] = ContextVar("rehearsal", default=None)
"""Told just before and after each call of an author's function. While it is set, every pause parks its run."""


def mark(moment: Moment, name: str) -> None:
    if observer := rehearsal.get():
        observer(moment, name)
