"""A run's work time: how long it has been executing, or waiting on a timer of its own.

Time in the queue, with people, halted or with the service down says nothing about the work, and is left out.
"""

import re

from handrail.runtime.values.digests import digest_of
from handrail.storage.records.calls import CallKind
from handrail.storage.records.runs import Cause, RunRecord, State
from handrail.storage.records.timings import Awaited

AWAITED: dict[CallKind, Awaited] = {
    CallKind.REVIEW: "review",
    CallKind.ASK: "answer",
    CallKind.HAND_OVER: "answer",
    CallKind.WAIT_FOR: "signal",
}
"""The calls whose length is up to someone or something else."""

_NUMBER = re.compile(r"\d+")


def work_time(run: RunRecord, now: float) -> float:
    if run.state is State.WAITING and run.on_timer and run.wake_at is not None:
        return run.worked + max(min(now, run.wake_at) - run.state_since, 0)
    # A script that has gone quiet may well be at work. If it is not, it starts again, and so does its timing.
    is_quiet = run.state is State.BLOCKED and run.reason is not None and run.reason.cause is Cause.REPORTER_QUIET
    return run.worked + max(now - run.state_since, 0) if run.state is State.RUNNING or is_quiet else run.worked


def timed_as(run: RunRecord) -> str:
    """Returns what a run shares with the runs that it is compared with. Scripts have no task, so it is their goal."""
    return digest_of([run.starter, without_numbers(run.goal)])[:24] if run.reporter else run.task


def without_numbers(text: str) -> str:
    return _NUMBER.sub("#", text)
