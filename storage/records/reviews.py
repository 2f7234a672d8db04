"""What the runtime stores about reviews: a record for each version that was put to people."""

from enum import StrEnum
from typing import Any

from pydantic import BaseModel

from handrail.storage.records.runs import Timestamp


class ReviewState(StrEnum):
    OPEN = "open"
    APPROVED = "approved"
    REJECTED = "rejected"
    CHANGES = "changes"
    EXPIRED = "expired"
    SUPERSEDED = "superseded"
    WITHDRAWN = "withdrawn"
    VOID = "void"
    """An observation that the review pinned has changed, or an approver has lost their role."""
    OVERTAKEN = "overtaken"
    """The review was of a tool call, and the agent has been sent a message since it chose that call."""


class Pin(BaseModel):
    """An observation, as it stood when the review was asked for."""

    name: str
    occurrence: int
    version: Any


class FieldType(BaseModel):
    """The type of an editable field, as far as it can be stored. A model's validators cannot be."""

    kind: str
    """pydantic's name for the type, such as `decimal`, or `literal` for a choice."""
    choices: list[Any] = []
    limits: dict[str, Any] = {}
    """Constraints, as the arguments of pydantic's `Field`."""
    optional: bool = False
    items: "FieldType | None" = None
    owner: str = ""
    """The model or dataclass that has the field, as `module:name`."""


class Edit(BaseModel):
    """How a version differs from the content that the task gave, after all the edits that led to it."""

    by: str
    """Who made the latest of them."""
    values: dict[str, Any]
    """What reviewers have given, by field."""
    was: dict[str, Any]
    """The task's own value of each field that now differs. A validator may have changed one that nobody edited."""
    is_kept: bool = False
    """True if it was made to an earlier request, and the review has since been asked for again, as after a rewind."""
    refused: str = ""
    """Why the task did not take the edit that came after this one, if this version has been put back in its place."""
    round: int
    input_digest: str
    """With `round`, this says what the run was for. A later version keeps the edit only while both are the same."""


class Review(BaseModel):
    id: str
    """Each version of a review has its own id. A button carries only this, so it cannot decide another version."""
    run_id: int
    name: str
    occurrence: int | None
    """With `name`, this identifies the review's call in the replay log. It is None once that call has left the log."""
    digest: str
    previous: str | None
    """The id of the previous version of the review with this name."""
    role: str
    quorum: int
    barred: list[str]
    """The people who may not decide it: the run's requesters, unless the task lets them approve their own request."""
    pins: list[Pin]
    for_tool: bool
    question_id: int
    """The id of the event that asked for the review."""
    asked_at: Timestamp
    expires_at: Timestamp | None
    state: ReviewState = ReviewState.OPEN
    approvers: list[str] = []
    refused_by: str = ""
    comment: str = ""
    escalate_to: str = ""
    """A second role, which is asked too if the review is still undecided at `escalate_at`."""
    escalate_at: Timestamp | None = None
    escalated: bool = False
    editable: dict[str, FieldType] = {}
    """The top-level fields of the content that a reviewer may change."""
    edit: Edit | None = None
    """It is None if the content is as the task gave it."""

    @property
    def roles(self) -> list[str]:
        """The roles whose holders may decide it now."""
        return [self.role, self.escalate_to] if self.escalated else [self.role]
