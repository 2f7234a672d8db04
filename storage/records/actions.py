"""What the runtime stores about actions, which are writes to the outside world."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, computed_field

from handrail.storage.records.runs import Timestamp


class ActionState(StrEnum):
    UNCONFIRMED = "unconfirmed"
    """Not sent. It may repeat a kept action, or an operator's work by hand, so a person must release it."""
    SENDING = "sending"
    UNKNOWN = "unknown"
    NOT_APPLIED = "not_applied"
    FAILED = "failed"
    """A command or tool that ran and reported failure. It may have done part of its work."""
    DONE = "done"
    SKIPPED = "skipped"


class SettledBy(StrEnum):
    NOBODY = ""
    RECEIPT = "receipt"
    CHECK = "check"
    NEEDED = "needed"
    MESSAGE = "message"
    """Skipped, since the agent had been told something that it had not read when it chose this."""
    PERSON = "person"

    @property
    def is_skip_by_code(self) -> bool:
        return self in (SettledBy.NEEDED, SettledBy.MESSAGE)


class ActionOutcome(StrEnum):
    """What became of an action, as far as the records show. It is derived, and never stored."""

    NEVER_SENT = "never_sent"
    IN_FLIGHT = "in_flight"
    UNKNOWN = "unknown"
    DONE = "done"
    FAILED = "failed"
    NOT_APPLIED = "not_applied"
    """It was sent, and code knows that it did not take effect."""
    ATTESTED_DONE = "attested_done"
    ATTESTED_NOT_DONE = "attested_not_done"
    SKIPPED = "skipped"


@dataclass(slots=True)
class ActionRecord:
    run_id: int
    key: str
    name: str
    occurrence: int | None
    """With `name`, its call in the replay log. None once that call has left the log."""
    digest: str
    arguments: str
    """For people to read."""
    code_digest: str
    state: ActionState
    at: float
    attempts: int = 0
    alive: bool = False
    """Its latest attempt is still being made."""
    ended_at: float | None = None
    """When the latest attempt ended or, while it is alive, must end. None if nothing bounds it."""
    timed_by: float | None = None
    """The origin of the clock that gave `ended_at`."""
    may_linger: bool = False
    """It is made by a command or a thread, which no timeout ends if its machine is lost."""
    can_settle: bool = False
    """It has a look-up or is idempotent, so that code may yet settle it."""
    kept: bool = False
    """Across a rewind, a fork or a resume."""
    unlike: list[str] = field(default_factory=list)
    """If it is kept: the names of the new actions that a person has confirmed are no repeat of it."""
    released: int = 0
    """The takeover whose owner has said that it may be sent."""
    settled_by: SettledBy = SettledBy.NOBODY
    actor: str = ""
    error: dict[str, Any] | None = None
    brief: str | None = None
    """JSON: the receipt, cut short if it is long."""
    receipt: str | None = None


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
    """The person who attested it. What a person attests has not been verified by code."""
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
