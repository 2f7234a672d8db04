"""The stored forms of a question and of what a tool returned."""

from typing import Self

from pydantic import BaseModel

from handrail.runtime.values.files import File
from handrail.runtime.values.shapes import Shape
from handrail.storage.records.events import Event
from handrail.storage.records.runs import Progress


class Question(BaseModel):
    """A question as it is stored with its call, and in the events about it."""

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
    """pydantic-ai's record of the result. It is JSON text, so that nothing in it can pass for one of our files."""
    brief: str
    whole: File | None = None
    """The full output, if the model was given only its start."""
    progress: Progress | None = None
    """The progress that the tool reported, if any. It is about the agent's whole work, and so outlasts the call."""
