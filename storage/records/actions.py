"""What the runtime stores about actions, which are writes to the outside world."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, computed_field

from handrail.storage.records.runs import Timestamp


class ActionState(StrEnum):
    UNCONFIRMED = "unconfirmed"
    """It is not being sent, since it may repeat a kept action or work done by hand. A person must release it."""
    SENDING = "sending"
    """Its intent is stored and an attempt is under way, so it may take effect at any moment."""
    UNKNOWN = "unknown"
    """An attempt gave no answer, so it may or may not have taken effect. A look-up or a person must settle it."""
    NOT_APPLIED = "not_applied"
    """It has not taken effect: it was never sent, or code or a person has ruled that out. Every action starts here."""
    FAILED = "failed"
    """A command or tool ran and reported failure. It may have done part of its work."""
    DONE = "done"
    """It took effect, according to a receipt, a look-up or a person. No action leaves this state."""
    SKIPPED = "skipped"
    """The task goes on without it, because it was not needed, a message overtook it, or a person said so."""


class SettledBy(StrEnum):
    NOBODY = ""
    RECEIPT = "receipt"
    CHECK = "check"
    NEEDED = "needed"
    MESSAGE = "message"
    """The action was skipped, because the agent was sent a message that it had not read when it chose it."""
    PERSON = "person"

    @property
    def is_skip_by_code(self) -> bool:
        return self in (SettledBy.NEEDED, SettledBy.MESSAGE)


class UndoState(StrEnum):
    """How far an action has been undone. Every copy of it, in a fork or a linked run, has the same."""

    NONE = ""
    """The task gave no way to reverse it."""
    READY = "ready"
    BEGUN = "begun"
    """Its reversal was sent, and may have taken effect in whole or in part."""
    DONE = "done"
    ATTESTED = "attested"
    """A person says that it has been reversed."""
    LEFT = "left"
    """A person has had its reversal skipped."""
    REVERSAL = "reversal"
    """It is itself the reversal of another action."""


class ActionOutcome(StrEnum):
    """What became of an action, as far as the records show. It is derived, and never stored."""

    NEVER_SENT = "never_sent"
    IN_FLIGHT = "in_flight"
    UNKNOWN = "unknown"
    DONE = "done"
    FAILED = "failed"
    NOT_APPLIED = "not_applied"
    """The action was sent, and code knows that it did not take effect."""
    ATTESTED_DONE = "attested_done"
    ATTESTED_NOT_DONE = "attested_not_done"
    SKIPPED = "skipped"


@dataclass(slots=True)
class ActionRecord:
    run_id: int
    key: str
    name: str
    occurrence: int | None
    """With `name`, this identifies the action's call in the replay log. It is None once that call has left the log."""
    digest: str
    arguments: str
    """The arguments as text for people to read. Only `digest` is used to match them."""
    code_digest: str
    state: ActionState
    at: float
    attempts: int = 0
    alive: bool = False
    """True while the latest attempt is still running."""
    ended_at: float | None = None
    """When the latest attempt ended or, while it is alive, must end. It is None if nothing bounds it."""
    timed_by: float | None = None
    """The origin of the clock that gave `ended_at`, from which a later jump of the clock can be measured."""
    may_linger: bool = False
    """True if a command or a thread makes the attempt, since no timeout ends those when their machine is lost."""
    can_settle: bool = False
    """True if the action has a look-up or is idempotent, so that code may yet settle an unknown outcome."""
    kept: bool = False
    """True if the action outlived its call in a rewind, a fork or a resume, and so must not be repeated."""
    unlike: list[str] = field(default_factory=list)
    """For a kept action, the names of new actions that a person has confirmed do not repeat it."""
    released: int = 0
    """The id of the takeover whose owner has allowed the action to be sent, or 0."""
    settled_by: SettledBy = SettledBy.NOBODY
    actor: str = ""
    error: dict[str, Any] | None = None
    brief: str | None = None
    """The receipt as JSON for display, cut short if it is long."""
    receipt: str | None = None
    undo: UndoState = UndoState.NONE
    reverses: str = ""
    """For a reversal, the key of the action that it undoes."""
    review_roles: list[list[str]] = field(default_factory=list)
    """If it can be undone, the roles that could decide each review that it needed."""
    versions_after: dict[str, str] = field(default_factory=dict)
    """The versions in which it left the watched objects. A reversal has those that it changed or a person accepted."""


class Effect(BaseModel):
    """An action, as a status shows it."""

    name: str
    key: str
    arguments: str
    state: ActionState
    at: Timestamp
    attempts: int
    alive: bool
    ended_at: Timestamp | None
    can_settle: bool
    settled_by: SettledBy
    actor: str
    """The person who attested the outcome, if one did. Code has not verified what a person attests."""
    error: dict[str, Any] | None
    receipt: Any

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcome(self) -> ActionOutcome:
        match self.state:
            case ActionState.DONE if self.settled_by is SettledBy.PERSON:
                return ActionOutcome.ATTESTED_DONE
            case ActionState.SENDING:
                return ActionOutcome.IN_FLIGHT
            case ActionState.NOT_APPLIED | ActionState.UNCONFIRMED if not self.attempts:
                return ActionOutcome.NEVER_SENT
            case ActionState.NOT_APPLIED | ActionState.UNCONFIRMED:
                return ActionOutcome.ATTESTED_NOT_DONE if self.actor else ActionOutcome.NOT_APPLIED
        return ActionOutcome(self.state)
