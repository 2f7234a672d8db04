"""Why a platform call failed, sorted by what the caller should do next. No message here holds a token."""

from typing import Self


class PlatformError(Exception):
    """A platform did not do what was asked."""

    code = ""
    """The platform's own name or description for the refusal, if it gave one."""

    @classmethod
    def answered(cls, platform: str, code: str, advice: str = "") -> Self:
        error = cls(f"{platform} answered {code}. {advice}".strip())
        error.code = code
        return error


class Misconfigured(PlatformError):
    """The adapter cannot start with these settings. The message names the setting and the fix."""


class Throttled(PlatformError):
    """Nothing was posted. Try again after `retry_after` seconds."""

    def __init__(self, retry_after: float) -> None:
        super().__init__(f"throttled for {retry_after:g} s")
        self.retry_after = retry_after


class Unavailable(PlatformError):
    """Nothing was posted, through no fault of this message or chat. Try again later."""


class Uncertain(PlatformError):
    """It may or may not have been posted."""


class ChatGone(PlatformError):
    """The bot cannot post in this chat until someone lets it back in."""


class ChatReadOnly(ChatGone):
    """The bot is in the chat, but may not write there until someone lets it."""


class ChatMoved(PlatformError):
    """Nothing was posted: the chat has a new id."""

    def __init__(self, chat: str) -> None:
        super().__init__(f"the chat is now {chat}")
        self.chat = chat


class MessageGone(PlatformError):
    """The message has been deleted."""


class Refused(PlatformError):
    """The platform will never do this, however often it is asked. An error that no table lists is just this."""

    @property
    def may_be_about_format(self) -> bool:
        return type(self) in (Refused, FormatRefused)


class FormatRefused(Refused):
    """The fault is in the message's formatting, buttons or length. A `Card` that is `plain` may be taken."""


class ThreadClosed(Refused):
    """The thread or topic takes no posts, though the rest of the chat may. With no thread, it is the top level."""


class NotEditable(Refused):
    """The message is still shown, but can no longer be changed."""


class FileRefused(Refused):
    """The platform takes this file in no chat."""


class FileTooLarge(FileRefused):
    """The platform takes only smaller files."""


class NoFilesHere(Refused):
    """This chat takes no files from the bot, though it may take text."""
