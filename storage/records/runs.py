"""What the runtime stores about runs."""

from datetime import UTC, datetime
from enum import IntEnum, StrEnum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, PlainSerializer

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

    @property
    def final(self) -> bool:
        return self in (State.COMPLETED, State.CLOSED)


class Cause(StrEnum):
    ATTEMPTS_SPENT = "attempts_spent"
    EVIDENCE_MISSING = "evidence_missing"
    OUTCOME_UNKNOWN = "outcome_unknown"
    UNCONFIRMED = "unconfirmed"
    RECEIPT_UNSTORABLE = "receipt_unstorable"
    REALITY_CHANGED = "reality_changed"
    REALITY_UNREADABLE = "reality_unreadable"
    ROLE_LOST = "role_lost"
    APPROVER_LOST = "approver_lost"
    STILL_RUNNING = "still_running"
    ARTIFACT_ALTERED = "artifact_altered"
    BUDGET_SPENT = "budget_spent"
    MODEL_REFUSED = "model_refused"
    DUPLICATE = "duplicate"
    CRASH_LOOP = "crash_loop"
    DIVERGED = "diverged"
    NOT_AWAITED = "not_awaited"
    VERSION_CHANGED = "version_changed"
    TASK_MISSING = "task_missing"
    INPUT_INVALID = "input_invalid"
    ERROR = "error"
    EXPIRED = "expired"
    REJECTED = "rejected"
    CLOSED_BY_TASK = "closed_by_task"
    CLOSED_BY_PERSON = "closed_by_person"
    FORKED = "forked"
    MISSED = "missed"
    OVERLAPPED = "overlapped"
    REPORTER_QUIET = "reporter_quiet"
    REPORTER_ENDED = "reporter_ended"
    REPORTER_FAILED = "reporter_failed"
    STOP_UNCONFIRMED = "stop_unconfirmed"


class Reason(BaseModel):
    """Why a run is blocked, failed or closed, or was before it was stopped or held."""

    cause: Cause
    name: str = ""
    """With `occurrence`, the call at fault."""
    occurrence: int = 0
    detail: dict[str, Any] = {}


class Interruption(StrEnum):
    CRASH = "crash"
    SHUTDOWN = "shutdown"
    STORAGE = "storage"
    LOST = "lost"
    """Its process fell silent on another machine, and is not known to have died."""


class Origin(BaseModel):
    """Where a run was asked for. The runtime keeps it for the bot and never looks inside."""

    chat: str
    thread: str = ""
    ref: str = ""
    private: bool = False
    language: str = ""


class Going(BaseModel):
    """Something of a run's that has not ended."""

    name: str
    """Of its call. Empty for the task's own code."""
    kind: str
    """`action`, `thread`, `script`, or `code` that has been cancelled and has not returned."""


class Stop(BaseModel):
    """A stop that has been asked for, and is not yet complete."""

    by: str
    at: float
    origin: Origin | None = None
    attended: bool = False
    """A worker holds the run's claim, and is seeing it through."""
    awaiting: list[Going] = []
    was: Reason | None = None


class Advice(BaseModel):
    """What a task adds to the package for operators."""

    risks: list[str] = []
    options: list[str] = []
    forbidden: list[str] = []


class Takeover(BaseModel):
    """A run's latest takeover, from the request until after the hand-back."""

    cause: Literal["person", "task", "time", "restore"]
    by: str = ""
    reason: str = ""
    waited: float = 0
    """How long the run had been blocked or failed, if that is the cause."""
    origin: Origin | None = None
    advice: Advice = Advice()
    call: tuple[str, int] | None = None
    """The `hand_over` that is waiting for the operator's note."""
    id: int = 0
    """The id of the event with which the run became held."""
    owner: str = ""
    owner_origin: Origin | None = None
    released_at: float | None = None
    remind_at: float | None = None
    delivery: Literal["", "sent", "failed"] = ""
    """Of its package, to where the operators read."""
    handed_back: bool = False
    sends_all: bool = False

    @property
    def guards(self) -> bool:
        """The owner may have done any of the remaining work by hand, so each action waits for their word."""
        return self.handed_back and not self.sends_all


class Firing(BaseModel):
    """The time of a schedule's that a run is for."""

    at: Timestamp
    late: bool = False
    quiet: bool = False
    """Nothing is posted unless its result differs from the last, or it has something else to say."""


class Reporter(BaseModel):
    """The script that does a run's work, somewhere else. All that Handrail knows of it is what it reports."""

    wrapped: bool
    """By `handrail exec`, which sees its output and exit code, and can stop it."""
    keyed: bool
    """If it is run again, it finds this run."""
    quiet_after: float
    heard_at: Timestamp
    due_at: Timestamp
    """When it must next have been heard from."""
    also_for: list[str] = []
    """Those for whom it has been run again, who count as requesters in its reviews."""
    step: str = ""
    step_at: Timestamp = 0
    left: list[str] = []
    """Of its plan."""
    output: str = ""
    """The last lines."""
    refused: str = ""
    """The review that was not approved, until it goes on to something else."""
    told_to_stop: bool = False
    outcome: Literal["", "done", "fail", "stopped"] = ""
    message: str = ""
    exit_code: int | None = None
    ended: bool = False


class Progress(BaseModel):
    done: float
    total: float
    note: str = ""


class Batch(BaseModel):
    """The items of one `run.each`."""

    name: str
    total: int
    done: int = 0
    failed: int = 0
    begun: int = 0
    """They have made a call, and have not ended."""
    failed_keys: list[str] = []
    """The first few."""
    landed: int = 0
    """The actions of its items that are done, whatever has become of the items."""


class Thinking(BaseModel):
    """Where the latest agent is."""

    turn: int
    said: str = ""
    """The start of the model's latest words. They are its claim, and never a result."""
    ended: bool = False


class Position(BaseModel):
    """How far a run has come. Its size is bounded, so that reading it costs the same however long the run."""

    planned: int = 0
    planned_done: int = 0
    planned_next: list[str] = Field(default_factory=list)  # a plain default is deep-copied for every row read
    planned_ticked: dict[str, int] = Field(default_factory=dict)
    """Of the names in `planned_next` that the task has had results for already: how many."""
    steps_done: int = 0
    unverified: int = 0
    """Steps finished since the last evidence."""
    unverified_latest: dict[str, int] = Field(default_factory=dict)
    """The last few names among them, with how often each was called."""
    verified: int = 0
    acted_since_evidence: bool = False
    progress: Progress | None = None
    batches: list[Batch] = Field(default_factory=list)
    """The latest few."""
    watching: dict[str, Any] = Field(default_factory=dict)
    """The versions of the first few objects that the task itself is watching."""
    agent: Thinking | None = None
    heard: int | None = None
    """How many of its messages it has read. None until it first looks."""

    def carried(self) -> "Position":
        """What the next round starts from."""
        kept = {"steps_done", "unverified", "unverified_latest", "verified", "acted_since_evidence", "heard"}
        return Position(**self.model_dump(include=kept))


class Resumed(IntEnum):
    """What a person has set going again, of a run that has not yet read its watched objects again."""

    NOTHING = 0
    RUN = 1
    ITEM = 2
    """One item of a batch. The objects of the others are left alone."""


class RunRecord(BaseModel):
    id: int
    task: str
    goal: str
    requester: str
    starter: str
    """The requester, or else the script that reports on their behalf."""
    origin: Origin | None
    state: State
    reason: Reason | None
    position: Position
    code_digest: str
    code_changed: bool
    version: str
    unique_key: str | None
    forked_from: int | None
    round: int
    step_limit: int | None
    steps_used: int
    turn_limit: int
    turns_used: int
    token_limit: int | None
    tokens_used: int
    cost_limit: float | None
    cost_used: float
    unmeasured: int
    """Model calls whose tokens are not known, and so are not in `tokens_used`."""
    unpriced: int
    """Model calls whose cost is not known, and so is not in `cost_used`."""
    deadline: float | None
    told: int
    """How many messages it has been given."""
    crashes: int
    """Since it last finished a call."""
    resumed: Resumed
    claim: int
    """Rises whenever the right to write for this run changes hands."""
    wake_at: float | None
    interrupted: Interruption | None
    stop: Stop | None
    hold: Takeover | None
    firing: Firing | None
    reporter: Reporter | None
    created_at: float
    state_since: float
    active_at: float


class RunData(BaseModel):
    """The large parts of a run as JSON, kept out of the row that every step rewrites."""

    input: str
    input_digest: str
    carried: Position = Field(default_factory=Position)
    """Where the earlier rounds left off."""
    result: str | None = None
