from typing import Self

from pydantic import BaseModel

from handrail.runtime.values.shapes import Shape
from handrail.storage.records.events import Event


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
