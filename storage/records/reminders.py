"""What the bot stores about the reminders that people ask for."""

from pydantic import BaseModel


class Reminder(BaseModel):
    """The latest reminder about one thing that a run is waiting for."""

    run_id: int
    subject: str
    """What was awaited, such as one version of a review. Each has its own rate."""
    at: float
    people: list[str]
    request_id: str
    """The message that asked for it, so that handling that message again after a crash sends nothing."""
