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
