"""What the bot stores about a form that someone is filling in."""

from enum import StrEnum, auto
from typing import Any

from pydantic import BaseModel


class FormState(StrEnum):
    IN_DIALOG = auto()
    """The platform shows all of its fields at once, so no typed message is for it."""
    ASKING = auto()
    """The bot has asked for one field."""
    CHANGING = auto()
    """The bot has asked which field should be different."""
    CONFIRMING = auto()
    """The bot has shown the whole, with a button that submits it."""


class FormRecord(BaseModel):
    """The values that one person has given so far. Nothing is started or decided until they submit it."""

    id: str
    chat: str
    thread: str
    person: str
    language: str
    verb: str
    """The command that it is for: `run`, `reject`, `changes` or `edit`."""
    subject: str
    """The name of the task, or the id of the review."""
    given: dict[str, Any]
    """Text as it was typed, and anything else as JSON. It is validated at each step, and again when submitted."""
    repeats: int | None = None
    """The earlier run whose inputs stand in for those that are not given."""
    state: FormState = FormState.CONFIRMING
    asking: str = ""
    """The name of the field that has been asked for."""
    at: float
    """When it was last shown."""
