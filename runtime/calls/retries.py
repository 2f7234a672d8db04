"""Counting attempts across restarts, and pausing between them."""

import random
from typing import Any

from handrail.runtime import budget
from handrail.runtime.base.clock import jump_since, origin_of
from handrail.runtime.base.test_hooks import test_observer
from handrail.runtime.errors import NotApplied, Retry
from handrail.runtime.replay.live_call import Blocked, LiveCall
from handrail.runtime.state.cleanup import ONLY_ATTEMPT
from handrail.storage.records.calls import CallKind, CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Cause
from handrail.storage.transaction import Operation

FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 300.0
LONGEST_PAUSE_IN_MEMORY = 5.0
"""A pause up to this long is not worth parking for, since waking costs a replay."""


async def begin_attempt(call: LiveCall, allowed: int) -> None:
    """Waits out any backoff and counts the attempt, or blocks the run if none is left."""
    record = call.record
    charge(call, is_new=call.is_new and record.kind is CallKind.STEP)
    if call.is_new and call.follows_crash and allowed > 1:
        # The start of a first attempt is recorded a moment late, so one that killed the process at once left no trace.
        record.attempts = 1
        await call.save(event=call.event(EventKind.ATTEMPT_CUT_OFF, attempt=1, by=call.context.run.interrupted))
    call.is_new = False
    limit = attempt_limit(call, allowed)
    if record.attempts >= limit:
        raise call.blocked(Cause.ATTEMPTS_SPENT, attempts=record.attempts, **(record.detail or {}))
    if record.wake_at is not None:
        await pause(call)
    else:
        call.require_go()
    record.state, record.wake_at, record.detail = CallState.RUNNING, None, None
    if allowed == 1 and record.kind is CallKind.STEP:
        record.detail = ONLY_ATTEMPT
    record.attempts += 1
    if record.attempts > 1 and record.kind is CallKind.STEP:
        call.context.tracker.stopwatch.attempt_began(record)
    if record.attempts == 1 and limit > 1:  # it may be repeated, so its start need not be on disk first
        call.save_soon()
    else:
        await call.save()


def charge(call: LiveCall, *, is_new: bool) -> None:
    """Blocks the run if a budget is spent. A new step or action takes one of its steps."""
    context, run = call.context, call.context.run
    if run.undo:
        return
    if budget.is_overdue(run, call.clock.now()):
        raise Blocked(budget.spent(run, "deadline"))
    if is_new and run.step_limit is not None and context.journal.steps_used >= run.step_limit:
        raise Blocked(budget.spent(run, "steps", call.record.name), others_go_on=True)  # open calls may finish
    if call.record.kind is CallKind.TURN:
        if spent := budget.spent_on_models(run, len(context.model_calls - {call.key})):
            raise Blocked(budget.spent(run, spent, call.record.name), others_go_on=True)
        context.model_calls.add(call.key)
    context.journal.steps_used += is_new


async def back_off(
    call: LiveCall, allowed: int, error: BaseException, described: dict[str, str], *alongside: Operation[Any]
) -> None:
    call.record.state, call.record.detail = CallState.PENDING, described
    schedule_retry(call, allowed, error)
    await call.save(*alongside, event=call.event(EventKind.ATTEMPT_FAILED, attempt=call.record.attempts, **described))


def schedule_retry(call: LiveCall, allowed: int, error: BaseException | None) -> None:
    record = call.record
    if record.attempts < attempt_limit(call, allowed):
        asked_for = error.after if isinstance(error, Retry | NotApplied) else None
        schedule_pause(call, call.clock.now() + (_backoff(record.attempts) if asked_for is None else asked_for))


def schedule_pause(call: LiveCall, until: float) -> None:
    call.record.state, call.record.wake_at, call.record.timed_by = CallState.WAITING, until, origin_of(call.clock)


async def pause(call: LiveCall, *, even_if_blocking: bool = False) -> None:
    """Waits until the call's `wake_at`. The run may park during a long pause."""
    while not call.abandoned and (wake_at := call.record.wake_at) is not None and wake_at > call.clock.now():
        if (jump := jump_since(call.clock, call.record.timed_by)) < 0:
            schedule_pause(call, wake_at + jump)
            await call.save()
        elif wake_at - call.clock.now() > LONGEST_PAUSE_IN_MEMORY or test_observer.get():
            await call.suspend(wake_at)
        else:
            await call.alarm.wait(until=wake_at)
    call.require_go(even_if_blocking=even_if_blocking)


async def pause_for(call: LiveCall, attempt: int) -> None:
    """Waits between two attempts at a read. Such reads are not in the replay log, so the run cannot park."""
    if not test_observer.get():
        await call.alarm.wait(until=call.clock.now() + _backoff(attempt))
    call.require_go()


def attempt_limit(call: LiveCall, allowed: int) -> int:
    return max(allowed, call.record.attempt_limit)


def _backoff(attempt: int) -> float:
    return min(FIRST_BACKOFF * 2.0 ** min(attempt - 1, 20), LONGEST_BACKOFF) * random.uniform(0.75, 1)
