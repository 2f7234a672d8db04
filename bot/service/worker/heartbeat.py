"""Tells the parent that the worker's event loop is making progress."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from handrail.runtime.base.thread_marks import note_pulse
from handrail.storage.frames import FrameSocket

log = logging.getLogger(__name__)

BEAT_SECONDS = 0.25
STALL_WARNING_SECONDS = 2.0


class Heartbeat:
    """The beats come from a thread. With hundreds of slow runs, one turn of a loop that is not frozen can take long."""

    def __init__(self, parent: FrameSocket) -> None:
        self._parent = parent
        self._sending = threading.Lock()
        self._turns = 0
        self._problem: str | None = None
        self._find_problem: Callable[[], str | None] = lambda: None

    def start(self) -> None:
        threading.Thread(target=self._beat, args=(asyncio.get_running_loop(),), name="heartbeat", daemon=True).start()

    def say_ready(self, find_problem: Callable[[], str | None]) -> None:
        self._find_problem = find_problem
        self.send(ready=True)

    def send(self, **report: Any) -> None:
        with self._sending, suppress(OSError):  # the parent has gone, and the warden is about to end us
            self._parent.send(report)

    def _beat(self, loop: asyncio.AbstractEventLoop) -> None:
        seen, missed = None, 0
        with suppress(RuntimeError):  # the loop has closed
            while True:
                # A task runs at most once in a turn, so either a new turn or another task is progress.
                if (now := (self._turns, id(asyncio.current_task(loop)))) == seen:
                    missed += 1
                else:
                    self.send(problem=self._problem)
                    if (stalled := missed * BEAT_SECONDS) >= STALL_WARNING_SECONDS:
                        log.warning("No run moved for %.0f s. Is blocking code in an `async def`? Use `def`", stalled)
                    seen, missed = now, 0
                    loop.call_soon_threadsafe(self._count_turn)
                note_pulse()
                time.sleep(BEAT_SECONDS)

    def _count_turn(self) -> None:
        self._turns += 1
        self._problem = self._find_problem()
