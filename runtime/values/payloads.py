"""The stored forms of a question and of what a tool returned."""

from typing import Self

from pydantic import BaseModel

from handrail.runtime.values.files import File
from handrail.runtime.values.shapes import Shape
from handrail.storage.records.events import Event
from handrail.storage.records.runs import Progress


class Question(BaseModel):
    """As stored with the call, and in the events about it."""

    text: str
    shape: Shape
    by: str
    expires_at: float | None = None
    question_id: int = 0
    """The id of the event that asked it."""

    @classmethod
    def of(cls, event: Event) -> Self:
        return cls.model_validate({**event.detail, "question_id": event.detail["question_id"] or event.id})


class ToolOutput(BaseModel, extra="forbid"):
    """What an agent's tool gave, as the replay log holds it."""

    payload: str
    """pydantic-ai's own record of it. As JSON text, so that nothing in it can pass for one of our files."""
    brief: str
    whole: File | None = None
    """If it was cut for the model."""
    progress: Progress | None = None
    """If it reported any. That is of the agent's whole work, and so outlasts the call."""
