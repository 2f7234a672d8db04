"""The bodies of requests and responses, apart from a script's reports and a run's status."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, JsonValue, WithJsonSchema

from handrail.bot.run_filter import MOST_CHARACTERS
from handrail.runtime.scripts.messages import Body, Name
from handrail.runtime.state.published_events import MAX_KEY_CHARACTERS
from handrail.runtime.status import Summary
from handrail.runtime.values.codec import MAX_VALUE_BYTES
from handrail.storage.records.events import Event
from handrail.storage.records.runs import State

Cursor = Annotated[int, Field(ge=0, lt=2**62)]
_STORED = Field(description=f"At most {MAX_VALUE_BYTES:,} bytes, as JSON.")
_KEY = WithJsonSchema({"type": ["string", "integer"], "minLength": 1, "maxLength": MAX_KEY_CHARACTERS})
"""The runtime checks it, and says what is wrong in one sentence where pydantic would have one for each type."""


class Nothing(Body):
    pass


class StartTask(Body):
    task: Name
    inputs: Annotated[dict[str, JsonValue], _STORED] = {}
    chat: Annotated[str, Field(max_length=200)] | None = None
    """Where its card goes, such as `slack:C0OPS`."""


class Signal(Body):
    name: Name
    value: Annotated[JsonValue, _STORED] = None


class Publish(Body):
    name: Name
    key: Annotated[Any, _KEY]
    """What the event is about, such as a commit or an order. A number is the same key as its digits."""
    value: Annotated[JsonValue, _STORED] = None


class Published(BaseModel, use_attribute_docstrings=True):
    waits: int
    """How many waits were open for the event, which is 0 for a repeat. It is kept for later ones too."""


class WhichRuns(Body):
    q: Annotated[str, Field(max_length=MOST_CHARACTERS)] = ""
    """Words that must all be in the task's name, or the run's goal, inputs, receipts or result."""
    state: State | None = None
    task: str | None = None
    since: str = ""
    """The earliest last change of state: a day, `today`, an ISO 8601 or Unix time, or `2h` for an age."""
    until: str = ""
    """The end of that period. A day is included, and is in the service's `timezone`."""
    limit: Annotated[int, Field(ge=1, le=200)] = 50
    before: Cursor | None = None
    """The `next` of the page before."""


class RunPage(BaseModel, use_attribute_docstrings=True):
    runs: list[Summary]
    next: int | None
    """Null on the last page."""


class FromEvent(Body):
    after: Cursor = 0
    """The id of the last event that you have."""


class WhichEvents(FromEvent):
    limit: Annotated[int, Field(ge=1, le=1000)] = 200


class EventPage(BaseModel, use_attribute_docstrings=True):
    events: list[Event]
    next: int | None
    """For `after`. Null if there are no more for now."""


class Refusal(BaseModel, use_attribute_docstrings=True):
    error: str
    """A code that stays the same, such as `unknown_run`."""
    message: str
    """The cause and the fix."""
