"""Counting attempts across restarts, and pausing between them."""

import asyncio
import random

from handrail.runtime.errors import Retry
from handrail.runtime.replay.live_call import LiveCall
from handrail.storage.records import CallState, Cause, EventKind

FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 300.0
LONGEST_PAUSE_IN_MEMORY = 5.0
"""A shorter pause is not worth parking for, since waking costs a replay."""


async def begin_attempt(call: LiveCall, allowed: int) -> None:
    """Waits out any backoff and counts the attempt, or blocks the run if none is left."""
    record = call.record
    if call.is_new and call.follows_crash and allowed > 1:
        # The start of a first attempt is recorded a moment late, so one that killed the process at once left no trace.
        record.attempts = 1
        await call.save(event=call.event(EventKind.ATTEMPT_CUT_OFF, attempt=1, by=call.journal.run.interrupted))
    call.is_new = False
    limit = attempt_limit(call, allowed)
    if record.attempts >= limit:
        raise call.blocked(Cause.ATTEMPTS_SPENT, attempts=record.attempts, **(record.detail or {}))
    await pause(call)
    record.state, record.wake_at, record.detail = CallState.RUNNING, None, None
    record.attempts += 1
    if record.attempts == 1 < limit:
        call.save_soon()
    else:
        await call.save()


async def back_off(call: LiveCall, allowed: int, error: BaseException, described: dict[str, str]) -> None:
    record = call.record
    record.state, record.detail = CallState.PENDING, described
    if record.attempts < attempt_limit(call, allowed):
        backoff = min(FIRST_BACKOFF * 2 ** min(record.attempts - 1, 20), LONGEST_BACKOFF) * random.uniform(0.75, 1)
        asked_for = error.after if isinstance(error, Retry) else None
        record.state = CallState.WAITING
        record.wake_at = call.clock.now() + (backoff if asked_for is None else asked_for)
    await call.save(event=call.event(EventKind.ATTEMPT_FAILED, attempt=record.attempts, **described))


async def pause(call: LiveCall) -> None:
    while not call.abandoned and (wake_at := call.record.wake_at) is not None and wake_at > call.clock.now():
        if wake_at - call.clock.now() > LONGEST_PAUSE_IN_MEMORY:
            await call.suspend(wake_at)
        else:
            await call.alarm.wait(until=wake_at)
    if call.abandoned:  # a thread has outlasted its execution, and no new attempt may follow it
        raise asyncio.CancelledError


def attempt_limit(call: LiveCall, allowed: int) -> int:
    return max(allowed, call.record.attempt_limit)
