"""The types in which the classifier answers."""

from dataclasses import dataclass, field
from enum import StrEnum


class Intent(StrEnum):
    STATUS = "status"
    HISTORY = "history"
    STOP = "stop"
    RESUME = "resume"
    TAKEOVER = "takeover"
    OTHER = "other"

    @property
    def is_control(self) -> bool:
        """Whether acting on this intent changes a run."""
        return self in (Intent.STOP, Intent.RESUME, Intent.TAKEOVER)


@dataclass(frozen=True)
class Reading:
    """The intent of one message. The bot acts on a control only if the reading is `sure`, and otherwise asks first."""

    intent: Intent
    sure: bool
    specific: bool = field(default=False, compare=False)
    """The message speaks of something in particular, as "is the repo clean?" does and "is it done?" does not."""
