"""The hooks with which `handrail.testing` follows the calls of a run."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Literal

Moment = Literal["before", "after"]

test_observer: ContextVar[Callable[[Moment, str], None] | None] = ContextVar("rehearsal", default=None)
"""Called just before and after each call of an author's function. While it is set, every pause parks its run."""


def notify_test_observer(moment: Moment, name: str) -> None:
    if observer := test_observer.get():
        observer(moment, name)
