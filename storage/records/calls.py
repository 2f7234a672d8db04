"""The replay log: a record for each call that a task has made on its `run`."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class CallKind(StrEnum):
    STEP = "step"
    ACT = "act"
    OBSERVE = "observe"
    VERIFY = "verify"
    SAVE = "save"
    WAIT_FOR = "wait_for"
    ASK = "ask"
    REVIEW = "review"
    HAND_OVER = "hand_over"
    SLEEP = "sleep"
    SAY = "say"
    NOW = "now"
    PREVIOUS = "previous"
    RESOURCE = "resource"
    MESSAGES = "messages"
    TURN = "turn"
    SETUP = "setup"
    """What an agent does between turns, such as listing a server's tools. It is no work of the task's."""


# What sets each kind apart. A new kind of call is added to the groups that it belongs in.
WAITS = (CallKind.SLEEP, CallKind.WAIT_FOR, CallKind.ASK, CallKind.REVIEW)
REACH_THE_OUTSIDE = (CallKind.ACT, CallKind.SAY)
JOINED = (CallKind.ACT, CallKind.WAIT_FOR, CallKind.ASK)
"""Asking for one of these twice would repeat a write, or lose what a person or a program has sent."""
REWORDED_FREELY = (CallKind.SAY, CallKind.REVIEW)
"""A changed message is not posted again, and a refusal is not asked for again. Neither is a reason to block."""
ASIDES = (CallKind.SAY, CallKind.NOW, CallKind.MESSAGES, CallKind.PREVIOUS, CallKind.RESOURCE)
"""The task gives these no name, and they do not move its plan on."""


class CallState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"


@dataclass(slots=True)
class CallRecord:
    """One entry of a run's replay log."""

    run_id: int
    name: str
    occurrence: int
    kind: CallKind
    digest: str
    asked_after: int
    """The `sequence` of the last result that the task had received when it made this call."""
    started_at: float
    state: CallState = CallState.PENDING
    attempts: int = 0
    wake_at: float | None = None
    timed_by: float | None = None
    """For a pause between attempts, the origin of the clock that gave `wake_at`."""
    detail: dict[str, Any] | None = None
    sequence: int | None = None
    """Its place in the order of completion."""
    outcome: str | None = None
    """JSON: the result when done, the error when failed."""
    provisional: bool = False
    """Made after a failure that has since been reopened, so the task may no longer make it."""
    attempt_limit: int = 0
    """Set by a person who resumes the run. It counts only if it is above the task's own limit."""
    answer: dict[str, Any] | None = None
    """Given to a question, or signalled to a wait, and not yet taken by the run."""
