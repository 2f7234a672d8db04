"""Progress inside a step, which may be reported very often, and from its thread."""

import asyncio
from contextlib import suppress
from math import isfinite

from handrail.runtime.calls.arguments import MAX_NAME_CHARACTERS
from handrail.runtime.replay.execution import Execution
from handrail.runtime.replay.live_call import LiveCall, inside_call
from handrail.storage.records.calls import CallState
from handrail.storage.records.runs import Progress
from handrail.storage.secrets import for_people

RECORDED_WITHIN = 0.25


class Reporter:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._loop = asyncio.get_running_loop()
        self._reported: tuple[float, float, str, LiveCall | None] | None = None
        self._is_due = False

    def report(self, done: float, total: float, note: str) -> None:
        if not (isfinite(done) and isfinite(total) and done >= 0 and total >= 0):
            raise ValueError(f"progress needs two numbers that are not negative, not {done!r} of {total!r}")
        self._reported = (done, total, note, inside_call.get())
        if _running_loop() is self._loop:
            self._note()
        elif not self._is_due:
            self._is_due = True
            with suppress(RuntimeError):  # the service has shut down under this thread
                self._loop.call_soon_threadsafe(self._note)

    def _note(self) -> None:
        self._is_due = False
        if self._reported is None or self._execution.sealed:
            return
        done, total, note, call = self._reported
        if call and call.record.state is CallState.DONE:  # from a thread that outlived its attempt
            return
        progress = Progress(
            done=done, total=total, note=for_people(str(note))[:MAX_NAME_CHARACTERS].encode(errors="replace").decode()
        )
        self._execution.journal.tracker.report(progress, call.key if call else None)
        self._execution.touch(within=RECORDED_WITHIN)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
