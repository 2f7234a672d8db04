"""What the runtime stores about runs."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any

from pydantic import BaseModel, PlainSerializer

Timestamp = Annotated[
    float, PlainSerializer(lambda at: datetime.fromtimestamp(at, UTC), return_type=datetime, when_used="json")
]
"""Unix time in Python and in the database; ISO 8601 in JSON output."""


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    BLOCKED = "blocked"
    FAILED = "failed"
    STOPPING = "stopping"
    STOPPED = "stopped"
    HELD = "held"
    COMPLETED = "completed"
    CLOSED = "closed"

    @property
    def live(self) -> bool:
        """Under way, or about to be once someone attends to it."""
        return self not in (State.FAILED, State.STOPPED, State.COMPLETED, State.CLOSED)


class Cause(StrEnum):
    ATTEMPTS_SPENT = "attempts_spent"
    EVIDENCE_MISSING = "evidence_missing"
    DIVERGED = "diverged"
    TASK_MISSING = "task_missing"
    INPUT_INVALID = "input_invalid"
    ERROR = "error"
    EXPIRED = "expired"
    CLOSED_BY_TASK = "closed_by_task"


class Reason(BaseModel):
    """Why a run is blocked, failed or closed."""

    cause: Cause
    name: str = ""
    """With `occurrence`, the call at fault."""
    occurrence: int = 0
    detail: dict[str, Any] = {}


class Interruption(StrEnum):
    CRASH = "crash"
    SHUTDOWN = "shutdown"
    STORAGE = "storage"


class Origin(BaseModel):
    """Where a run was asked for. The runtime keeps it for the bot and never looks inside."""

    chat: str
    thread: str = ""
    ref: str = ""
    private: bool = False
    language: str = ""


class Progress(BaseModel):
    done: float
    total: float
    note: str = ""


class Position(BaseModel):
    """How far a run has come. Its size is bounded, so that reading it costs the same however long the run."""

    planned: int = 0
    planned_done: int = 0
    planned_next: list[str] = []
    steps_done: int = 0
    unverified: int = 0
    """Steps finished since the last evidence."""
    unverified_latest: dict[str, int] = {}
    """The last few names among them, with how often each was called."""
    verified: int = 0
    progress: Progress | None = None


class RunRecord(BaseModel):
    id: int
    task: str
    goal: str
    requester: str
    origin: Origin | None
    state: State
    reason: Reason | None
    position: Position
    code_digest: str
    code_changed: bool
    claim: int
    """Rises whenever the right to write for this run changes hands."""
    wake_at: float | None
    interrupted: Interruption | None
    created_at: float
    state_since: float
    active_at: float


class RunData(BaseModel):
    """The large parts of a run as JSON, kept out of the row that every step rewrites."""

    input: str
    input_digest: str
    result: str | None


class CallKind(StrEnum):
    STEP = "step"
    VERIFY = "verify"
    ASK = "ask"
    SLEEP = "sleep"
    SAY = "say"
    NOW = "now"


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
    """Given to a question and not yet taken by the run."""


class EventKind(StrEnum):
    ACCEPTED = "accepted"
    PLANNED = "planned"
    STEP_DONE = "step_done"
    STEP_FAILED = "step_failed"
    ATTEMPT_FAILED = "attempt_failed"
    ATTEMPT_CUT_OFF = "attempt_cut_off"
    VERIFIED = "verified"
    NOT_VERIFIED = "not_verified"
    ASKED = "asked"
    REMINDED = "reminded"
    ANSWER_INVALID = "answer_invalid"
    ANSWERED = "answered"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"
    SAID = "said"
    SLEEPING = "sleeping"
    WOKE = "woke"
    RESTARTED = "restarted"
    CODE_CHANGED = "code_changed"
    RESUMED = "resumed"
    BLOCKED = "blocked"
    FAILED = "failed"
    COMPLETED = "completed"
    CLOSED = "closed"


class Event(BaseModel):
    id: int
    run_id: int
    at: Timestamp
    kind: EventKind
    name: str
    """With `occurrence`, the call that it is about, if any."""
    occurrence: int
    actor: str
    detail: dict[str, Any]


class EvidenceRecord(BaseModel):
    """The verdict of a check made by code."""

    name: str
    holds: bool
    value: Any
    at: Timestamp
