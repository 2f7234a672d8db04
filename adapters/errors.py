"""Why a platform call failed, sorted by what the caller should do next. No message here holds a token."""


class PlatformError(Exception):
    """A platform did not do what was asked."""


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


class ChatMoved(PlatformError):
    """Nothing was posted: the chat has a new id."""

    def __init__(self, chat: str) -> None:
        super().__init__(f"the chat is now {chat}")
        self.chat = chat


class MessageGone(PlatformError):
    """The message can no longer be edited. Post a new one."""


class Refused(PlatformError):
    """The platform will never do this, however often it is asked."""
