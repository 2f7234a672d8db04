"""Ends task code that catches its cancellation and goes round again, as a loop with a bare `except` does.

No exception gets past such a handler, so one is raised where the loop jumps back, which is outside its `try`. A trace
function is Python's only way to do that. The enclosing `finally` and `with` blocks then run as usual. If an outer loop
catches that exception as well, the coroutine is dropped.
"""

import asyncio
import sys
from collections.abc import Coroutine
from types import FrameType
from typing import Any

from handrail.runtime.replay.stacks import is_plumbing, suspended_frames

MOST_EXITS = 3


class Unwinder:
    """Stands in for the coroutine of a branch that must end, and traces it whenever it runs."""

    def __init__(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self.coroutine: Coroutine[Any, Any, Any] | None = coroutine
        self._cancelled_at: dict[FrameType, int] = {}
        self._is_cancelled_next = False
        self._exits = 0

    def expect_cancellation(self) -> None:
        """Says that the branch is cancelled where it next goes on, and so may not loop back over that place."""
        self._is_cancelled_next = True

    def send(self, value: Any, error: BaseException | None = None) -> Any:
        if self.coroutine is None or self._exits >= MOST_EXITS:
            self.close()
            raise asyncio.CancelledError
        if self._is_cancelled_next:
            self._is_cancelled_next = False
            self._cancelled_at = {f: f.f_lasti for f in suspended_frames(self.coroutine) if not is_plumbing(f)}
        theirs = sys.gettrace()
        sys.settrace(self._trace)
        try:
            return self.coroutine.send(value) if error is None else self.coroutine.throw(error)
        finally:
            sys.settrace(theirs)

    def throw(self, error: BaseException) -> Any:
        return self.send(None, error)

    def close(self) -> None:
        """Drops the coroutine now. At the exit of the process there is no event loop, and it would spin for ever."""
        self._cancelled_at.clear()
        report, sys.unraisablehook = sys.unraisablehook, lambda _: None  # "coroutine ignored GeneratorExit"
        try:
            self.coroutine = None
        finally:
            sys.unraisablehook = report

    def _trace(self, frame: FrameType, event: str, _: Any) -> Any:
        if frame not in self._cancelled_at:
            return None
        if event == "line" and frame.f_lasti < self._cancelled_at[frame]:
            self._exits += 1
            raise asyncio.CancelledError
        return self._trace
