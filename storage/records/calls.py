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
    UNDO = "undo"
    SLEEP = "sleep"
    SAY = "say"
    NOW = "now"
    PREVIOUS = "previous"
    RESOURCE = "resource"
    MESSAGES = "messages"
    TURN = "turn"
    SETUP = "setup"
    """An agent's preparation, such as listing a server's tools. It does not count as work of the task."""


# These groups say how the replay engine treats each kind. Add a new kind of call to those that it belongs in.
WAITS = (CallKind.SLEEP, CallKind.WAIT_FOR, CallKind.ASK, CallKind.REVIEW)
REACH_THE_OUTSIDE = (CallKind.ACT, CallKind.SAY)
JOINED = (CallKind.ACT, CallKind.WAIT_FOR, CallKind.ASK)
"""A task that cancels one of these and asks again rejoins it, or it would repeat a write or lose an input."""
REWORDED_FREELY = (CallKind.SAY, CallKind.REVIEW)
"""These may differ from their record without blocking the run. No message is posted twice, and a refusal stands."""
ASIDES = (CallKind.SAY, CallKind.NOW, CallKind.MESSAGES, CallKind.PREVIOUS, CallKind.RESOURCE)
"""The task gives these calls no name, and they do not advance its plan."""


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
    """During a pause between attempts, this is the origin of the clock that gave `wake_at`."""
    detail: dict[str, Any] | None = None
    sequence: int | None = None
    """The call's number in the order in which the run's calls finished, or None while it is unfinished."""
    outcome: str | None = None
    """The result as JSON if the call is done, or the error if it failed."""
    provisional: bool = False
    """True if a replay may not make this call: it followed a failure since reopened, or a cancelled action."""
    attempt_limit: int = 0
    """A person who resumes the run sets this limit. It counts only if it is above the task's own."""
    answer: dict[str, Any] | None = None
    """An answer, signal or decision that has arrived for this call, and that the task has not yet received."""
