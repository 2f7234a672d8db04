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
    """The run is ready to go on, and is waiting for a worker to claim it."""
    RUNNING = "running"
    """A worker is executing the task or, for a script's run, the script is at work."""
    WAITING = "waiting"
    """The run is parked, with no worker, until an answer, a review, a signal, a timer or a resource wakes it."""
    BLOCKED = "blocked"
    """The run cannot safely go on until a person deals with its `reason`, such as an action of unknown outcome."""
    FAILED = "failed"
    """The task raised an error, or the script failed. The run can still be resumed or run again."""
    STOPPING = "stopping"
    """A stop or a takeover is stored, so nothing new starts, but something may still be in flight."""
    STOPPED = "stopped"
    """The stop is complete. The run stays here until a person resumes, rewinds, closes or takes it over."""
    HELD = "held"
    """The run has stopped for a takeover, and only operators can move it."""
    COMPLETED = "completed"
    """The task returned, or the script finished its work. This state is final."""
    CLOSED = "closed"
    """The run ended without success, as when a person closes it or a review is rejected. This state is final."""

    @property
    def live(self) -> bool:
        """Whether the run is under way, or is waiting for something or someone in order to go on."""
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
    GUEST_BLOCKED = "guest_blocked"
    GUEST_NOT_ADMITTED = "guest_not_admitted"
    APPROVER_LOST = "approver_lost"
    STILL_RUNNING = "still_running"
    ARTIFACT_ALTERED = "artifact_altered"
    BUDGET_SPENT = "budget_spent"
    MODEL_REFUSED = "model_refused"
    DUPLICATE = "duplicate"
    CRASH_LOOP = "crash_loop"
    CRASHED_WORKER = "crashed_worker"
    FROZE_WORKER = "froze_worker"
    DIVERGED = "diverged"
    NOT_AWAITED = "not_awaited"
    EDIT_IGNORED = "edit_ignored"
    VERSION_CHANGED = "version_changed"
    TASK_MISSING = "task_missing"
    INPUT_INVALID = "input_invalid"
    ERROR = "error"
    EXPIRED = "expired"
    REJECTED = "rejected"
    CLOSED_BY_TASK = "closed_by_task"
    CLOSED_BY_PERSON = "closed_by_person"
    FORKED = "forked"
    ROLLED_BACK = "rolled_back"
    UNDO_FAILED = "undo_failed"
    UNDO_UNREACHED = "undo_unreached"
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
    """With `occurrence`, this identifies the call at fault."""
    occurrence: int = 0
    detail: dict[str, Any] = {}

    @property
    def ended_a_worker(self) -> bool:
        """Whether the run's code killed or froze a worker, and so may do it again wherever it is next executed."""
        return self.cause in (Cause.CRASHED_WORKER, Cause.FROZE_WORKER)


class Interruption(StrEnum):
    CRASH = "crash"
    SHUTDOWN = "shutdown"
    STORAGE = "storage"
    LOST = "lost"
    """The run's worker fell silent, and is not known to have died."""
    WORKER_DIED = "worker_died"
    """The worker process died, while the service stayed up. This and the three below are charged to no run."""
    WORKER_FROZE = "worker_froze"
    REPLACED = "replaced"
    """The worker process was ended for a reason that lay with another run, or with none."""
    FORCED = "forced"
    """The worker process was ended to force this run's stop."""

    @property
    def is_charged(self) -> bool:
        """Whether the attempts that it cuts off count, since one of them may have been its cause."""
        return self in (Interruption.CRASH, Interruption.STORAGE, Interruption.LOST)


class Origin(BaseModel):
    """Where a run was asked for. The runtime keeps it for the bot, and reads only its language."""

    chat: str
    thread: str = ""
    ref: str = ""
    private: bool = False
    language: str = ""


class Going(BaseModel):
    """Work of a run that is still in flight."""

    name: str
    """The name of the call that it belongs to, or empty for the task's own code."""
    kind: str
    """One of `action`, `thread`, `command`, `script`, or `code` for code that was cancelled and has not returned."""


class Force(BaseModel):
    """An operator's order to end the run's worker, unless the stop completes first."""

    by: str
    at: float
    origin: Origin | None = None


class Stop(BaseModel):
    """A stop that has been asked for, and is not yet complete."""

    by: str
    at: float
    origin: Origin | None = None
    attended: bool = False
    """True while a worker has claimed the run and is seeing the stop through."""
    awaiting: list[Going] = []
    was: Reason | None = None
    forced: Force | None = None


class Advice(BaseModel):
    """The lines that a task adds to the package which operators get at a takeover."""

    risks: list[str] = []
    options: list[str] = []
    forbidden: list[str] = []


class Takeover(BaseModel):
    """A run's latest takeover, from the request until after the hand-back."""

    cause: Literal["person", "task", "time", "restore", "trouble", "cancel", "block"]
    """The last three are for a guest's run: it is held up, they have asked to cancel it, or they have been blocked."""
    by: str = ""
    reason: str = ""
    waited: float = 0
    """If the cause is `time`, the seconds for which the run had been blocked or failed."""
    origin: Origin | None = None
    advice: Advice = Advice()
    call: tuple[str, int] | None = None
    """The name and occurrence of the `hand_over` call that is waiting for the operator's note."""
    id: int = 0
    """The id of the event with which the run became held."""
    owner: str = ""
    owner_origin: Origin | None = None
    claimed_at: float | None = None
    """When it last went from having no owner to having one."""
    released_at: float | None = None
    remind_at: float | None = None
    unanswered_since: float | None = None
    """When the requester wrote the first of their messages that have had no reply."""
    escalated_to: str = ""
    """The second role. From the first escalation on, its holders may do to this run what operators may."""
    escalated_at: float | None = None
    """When it last escalated."""
    unposted_escalation: int = 0
    """The id of the latest escalation's event, until it is known whether its post was made."""
    is_overdue: bool = False
    """The requester has been told that it is taking long, which they are only once."""
    delivery: Literal["", "sent", "failed"] = ""
    """Whether the takeover's package has reached a chat that operators read. It is empty until that is known."""
    handed_back: bool = False
    sends_all: bool = False
    """It must follow `handed_back`, since `tables/waits.py` looks for the two together."""
    handed_back_by: str = ""
    """It is set only if the run has had another owner since the hand-back."""

    @property
    def guards(self) -> bool:
        """Whether each action waits for the owner to release it, since they may have done the rest by hand."""
        return self.handed_back and not self.sends_all


class Undo(BaseModel):
    """An undo that has begun. From then on the run only reverses its actions, unless it is rewound."""

    by: str = ""
    """The person who asked for it. It is empty if the task did."""
    origin: Origin | None = None
    """Where they asked, if that is to hear how it goes as well as the run's own chat."""
    reason: str = ""
    check: tuple[str, int] | None = None
    """The name and occurrence of the check whose failure began it."""
    of_run: int | None = None
    """In a linked run, the run that had ended and whose actions this one reverses."""
    in_run: int | None = None
    """In a run that had ended, the linked run that reverses its actions."""


class Firing(BaseModel):
    """The scheduled time for which a run was started."""

    at: Timestamp
    late: bool = False
    quiet: bool = False
    """If true, nothing is posted unless the result differs from the last one or the run has other news."""


class Reporter(BaseModel):
    """The script that does a run's work, somewhere else. All that Handrail knows of it is what it reports."""

    wrapped: bool
    """True if the script runs under `handrail exec`, which sees its output and exit code, and can stop it."""
    keyed: bool
    """True if the script gave a key, with which it finds this run when it is run again."""
    notify: Literal["always", "failures"] = "always"
    """With `failures`, nothing is posted of a run that completes and has had no other news."""
    quiet_after: float
    heard_at: Timestamp
    due_at: Timestamp
    """The run blocks if the script has not reported again by this time."""
    also_for: list[str] = []
    """The people for whom the script has been run again. They count as requesters in its reviews."""
    step: str = ""
    step_at: Timestamp = 0
    left: list[str] = []
    """The steps of the script's plan that are not done yet."""
    output: str = ""
    """The last lines that the script printed."""
    refused: str = ""
    """The id of a review that was not approved. It is cleared when the script goes on to something else."""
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
    """The number of items that have made a call and have not ended."""
    failed_keys: list[str] = []
    """The keys of the first few items that failed."""
    landed: int = 0
    """The number of the items' actions that are done, whatever has become of the items."""


class Thinking(BaseModel):
    """Where the latest agent is."""

    turn: int
    said: str = ""
    """The start of the model's latest words. They are only what it says, and are never shown as a result."""
    ended: bool = False
    answer_digest: str = ""
    """Of the text that it ended with. It tells whether the run's result is exactly the model's words."""
    prefix: str | None = None
    """What the names of its calls begin with, such as `support/`. The first release did not record it."""
    missing_servers: list[str] = Field(default_factory=list)
    """The MCP servers that did not give their tools, and that the agent has gone on without."""


class CommandOutput(BaseModel):
    """The last lines that a command of `run.shell` has printed, while it runs."""

    name: str
    occurrence: int
    text: str


class Position(BaseModel):
    """How far a run has come. Its size is bounded, so that reading it costs the same however long the run."""

    planned: int = 0
    planned_done: int = 0
    planned_next: list[str] = Field(default_factory=list)  # a plain default is deep-copied for every row read
    planned_ticked: dict[str, int] = Field(default_factory=dict)
    """For each name in `planned_next` that has already succeeded, the number of times that it has."""
    steps_done: int = 0
    unverified: int = 0
    """The number of steps finished since the last evidence."""
    unverified_latest: dict[str, int] = Field(default_factory=dict)
    """The names of the last few unverified steps, with how often each was called."""
    verified: int = 0
    acted_since_evidence: bool = False
    progress: Progress | None = None
    batches: list[Batch] = Field(default_factory=list)
    """The run's latest few batches."""
    watching: dict[str, Any] = Field(default_factory=dict)
    """The versions of the first few objects that the task itself is watching."""
    agent: Thinking | None = None
    heard: int | None = None
    """The number of messages that the task has read, or None until it first looks for any."""
    output: list[CommandOutput] = Field(default_factory=list, exclude=True)
    """It can outlast its commands, as after a crash, so read `Summary.output` instead."""

    def carried(self) -> "Position":
        """Returns the position that the next round starts from."""
        kept = {"steps_done", "unverified", "unverified_latest", "verified", "acted_since_evidence", "heard"}
        return Position(**self.model_dump(include=kept))


class Resumed(IntEnum):
    """What a person has set going again. The run must read the watched objects of that part again before it acts."""

    NOTHING = 0
    RUN = 1
    ITEM = 2
    """One item of a batch was resumed, so the objects that other items watch are left alone."""


class RunRecord(BaseModel):
    id: int
    task: str
    goal: str
    requester: str
    starter: str
    """The actor who started the run: the requester, or a script that reports on their behalf."""
    origin: Origin | None
    guest_origin: Origin | None
    """A guest's run has this and no `origin`, so that nothing which is worded for staff can find the guest's chat."""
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
    """The number of model calls whose tokens are not known, and so are not in `tokens_used`."""
    unpriced: int
    """The number of model calls whose cost is not known, and so is not in `cost_used`."""
    deadline: float | None
    told: int
    """The number of messages that the run has been sent with `tell`."""
    crashes: int
    """The number of crashes since the run last finished a call."""
    resumed: Resumed
    claim: int
    """The fencing token. It rises whenever the right to write for this run changes hands."""
    wake_at: float | None
    interrupted: Interruption | None
    stop: Stop | None
    hold: Takeover | None
    undo: Undo | None
    firing: Firing | None
    reporter: Reporter | None
    created_at: float
    state_since: float
    active_at: float
    worked: float
    """The run's work time up to `state_since`, in seconds."""
    on_timer: bool
    """True if the run is parked on its own timers alone, so that its work time goes on."""
    timing: str | None
    """A `Timing` as JSON. Only estimates need it, so it is not decoded with the rest."""

    @property
    def open_takeover(self) -> Takeover | None:
        """The takeover that has been asked for, until the run is handed back or ends."""
        return self.hold if self.hold and not (self.hold.handed_back or self.state.final) else None


class RunData(BaseModel):
    """The large parts of a run as JSON, kept out of the row that every step rewrites."""

    input: str
    input_digest: str
    carried: Position = Field(default_factory=Position)
    """The position at which the earlier rounds left off."""
    result: str | None = None
    first_goal: str | None = None
    """The goal that the inputs gave this round, if the task has retitled the run since."""
