"""What a check of the set-up has found."""

from dataclasses import dataclass
from typing import Literal, Self

from handrail.adapters.errors import ChatGone, ChatMoved, Misconfigured, PlatformError
from handrail.adapters.shared.retry import Obstructed, SettingRefused


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "error"]
    """A check that could not be made gives a warning."""
    text: str
    """A warning or an error ends by saying how to fix it."""

    @classmethod
    def of_failure(cls, what: str, error: PlatformError, if_gone: str = "") -> Self:
        if isinstance(error, SettingRefused | Obstructed | Misconfigured):
            return cls("error", str(error))
        if isinstance(error, ChatMoved):
            return cls("error", f"{what} has a new id. Change it to {error.chat}.")
        if isinstance(error, ChatGone):
            return cls("error", f"The bot cannot use {what}. {str(error).rstrip('.')}. {if_gone}")
        return cls("warning", f"Could not check {what}: {error}")
