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
    """What it pinned has moved, or an approver has lost their role."""
    OVERTAKEN = "overtaken"
    """It was of a tool call, and the agent has been told something since."""


class Pin(BaseModel):
    """An observation, as it stood when the review was asked for."""

    name: str
    occurrence: int
    version: Any


class Review(BaseModel):
    id: str
    """Of this version alone. It is all that a button carries."""
    run_id: int
    name: str
    occurrence: int | None
    """With `name`, its call in the replay log. None once that call has left the log."""
    digest: str
    previous: str | None
    """The version before it under this name."""
    role: str
    quorum: int
    barred: list[str]
    """Those who asked for the run, unless they may approve it themselves."""
    pins: list[Pin]
    for_tool: bool
    question_id: int
    """The id of the event that asked for it."""
    asked_at: Timestamp
    expires_at: Timestamp | None
    state: ReviewState = ReviewState.OPEN
    approvers: list[str] = []
    refused_by: str = ""
    comment: str = ""
