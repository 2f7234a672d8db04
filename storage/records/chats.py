"""What the bot stores about chats. None of it is a fact about a run."""

from enum import StrEnum
from typing import Any
from uuid import uuid4

from pydantic import BaseModel, Field


class InboxItem(BaseModel):
    id: int
    chat: str
    payload: dict[str, Any]
    received_at: float


class Purpose(StrEnum):
    REPLY = "reply"
    NOTICE = "notice"
    CARD = "card"
    """Posts the run's card. The card is worded when it is sent, so that it is current."""
    QUESTION_ENDED = "question_ended"
    """Replaces every copy of a question in the chat."""
    UPDATE = "update"
    """Edits every copy of a review's or a takeover's card in the chat. It is worded when it is sent."""


class Outgoing(BaseModel):
    """One thing to post. It may take several of a platform's messages."""

    key: str = Field(default_factory=lambda: uuid4().hex)
    chat: str
    thread: str = ""
    reply_to: str = ""
    purpose: Purpose
    run_id: int | None = None
    question_id: int | None = None
    """The event that put this question, review or takeover to people."""
    under: int | None = None
    """If set, the message goes in the thread of the card that was posted for the event with this id."""
    person: str = ""
    """The person to write to in private if the chat cannot be reached."""
    language: str
    payload: str = ""
    created_at: float


class OutboxItem(Outgoing):
    id: int
    parts_sent: int
    attempted_at: float | None
    """When sending of the next part began. While it is set, that part may have been posted without confirmation."""


class RunCard(BaseModel):
    """The one message that is edited as a run moves."""

    run_id: int
    chat: str
    ref: str
    revision: int
    shown_digest: str
    refresh_at: float | None = None
    """When the card must be worded again even if its run records nothing, because its estimate may have changed."""


class MessageLink(BaseModel):
    """Ties a message to the run, and perhaps the question, that it is about."""

    chat: str
    thread: str
    ref: str
    run_id: int
    question_id: int | None = None
    at: float


class Topic(BaseModel):
    at: float
    person: str
    command: str
    run_id: int


class Conversation(BaseModel):
    """What a chat or thread has been about. It helps to read the next message, and never gives a run's state."""

    chat: str
    thread: str
    language: str
    topics: list[Topic] = []
    gist: str = ""
    """A summary of the chat up to `gist_until`, written by a model."""
    gist_until: float = 0


class Draft(BaseModel):
    """A reviewer's decision that is waiting for them to type its comment."""

    chat: str
    person: str
    review: str
    verb: str
    at: float


class DeadChat(BaseModel):
    chat: str
    cause: str
    since: float
