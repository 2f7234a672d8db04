"""What the bot stores about the people who follow a run."""

from pydantic import BaseModel


class Follower(BaseModel):
    """Someone who has asked, in one chat, to be told how a run turns out."""

    run_id: int
    chat: str
    person: str
    thread: str
    ref: str
    """The message that asked."""
    private: bool
    language: str
    after_event: int
    """The run's latest event when they asked. The reply covered everything up to it."""
    as_member: bool
    """They may see the run only because they are in its chat, which must be confirmed again for each outcome."""
    due_event: int | None = None
    """The outcome that is waiting for that confirmation."""
