"""What each of Telegram's failures means for the caller."""

import json

import httpx
from telegram import error as ptb

from handrail.adapters.errors import (
    ChatGone,
    ChatMoved,
    MessageGone,
    PlatformError,
    Refused,
    Throttled,
    Unavailable,
    Uncertain,
)
from handrail.adapters.shared.downloads import TOO_LARGE
from handrail.adapters.shared.retry import SettingRefused, network_failure

DEFAULT_RETRY_AFTER = 30.0
TOKEN_ADVICE = "Copy the bot's current token from @BotFather."
FILE_GONE = "Telegram no longer has the file. Send it again."
REACH_ADVICE = "Check the network and telegram.api_url."


class TopicGone(Refused):
    """The forum topic is deleted or closed; the chat itself is still there."""


class Unchanged(Refused):
    """The edit would leave the message as it is."""


class HttpFailure(ptb.TelegramError):
    """A response whose status decides what to do. The SDK's own errors do not keep the status."""

    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status
        self.body = body


_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
_BY_WORDING: dict[str, type[PlatformError]] = {
    "message is not modified": Unchanged,
    **dict.fromkeys(["message thread not found", "topic_deleted", "topic_closed"], TopicGone),
    **dict.fromkeys(["message to edit not found", "message can't be edited", "message_id_invalid"], MessageGone),
    **dict.fromkeys(["chat not found", "peer_id_invalid", "chat was deactivated", "chat_write_forbidden"], ChatGone),
    **dict.fromkeys(["rights to send text", "rights to send a message", "need administrator rights"], ChatGone),
}
_ABOUT_A_FILE: dict[str, tuple[type[PlatformError], str]] = {
    "file is too big": (Refused, TOO_LARGE),
    "file is temporarily unavailable": (
        Unavailable,
        "Telegram cannot fetch the file now. Try again, or send it again.",
    ),
    "invalid file_id": (Refused, FILE_GONE),
}


def translate(error: Exception, description: str) -> PlatformError:
    """`description` is the error's message, made safe to show."""
    if isinstance(error, HttpFailure):
        return _from_status(error)
    if isinstance(error, ptb.ChatMigrated):
        return ChatMoved(f"telegram:{error.new_chat_id}")
    if isinstance(error, ptb.InvalidToken):
        return SettingRefused(f"Telegram refuses telegram.token. {TOKEN_ADVICE}")
    if isinstance(error, ptb.Conflict):
        return Unavailable(
            "Telegram answers 409 Conflict, because another process polls with this token or has set a webhook. "
            "Stop that process and restart this one, or give each its own bot."
        )
    if isinstance(error, ptb.Forbidden):
        return ChatGone(f"Telegram answered: {description}")
    if isinstance(error, ptb.BadRequest):
        for words, (kind, message) in _ABOUT_A_FILE.items():
            if words in str(error).lower():
                return kind(message)
        kind = next((kind for words, kind in _BY_WORDING.items() if words in str(error).lower()), Refused)
        return kind(f"Telegram answered: {description}")
    if failure := network_failure("Telegram", error):
        return failure
    cause = error.__cause__ or error
    if isinstance(cause, httpx.UnsupportedProtocol | httpx.InvalidURL):
        return SettingRefused("telegram.api_url is not an HTTP URL. Remove it to use Telegram's own.")
    if isinstance(cause, _NEVER_SENT):
        return Unavailable(f"Telegram cannot be reached ({type(cause).__name__}). {REACH_ADVICE}")
    return Uncertain(f"Telegram did not answer ({type(cause).__name__}). {REACH_ADVICE}")


def _from_status(failure: HttpFailure) -> PlatformError:
    if failure.status == 429:
        try:
            return Throttled(float(json.loads(failure.body)["parameters"]["retry_after"]))
        except (ValueError, LookupError, TypeError):
            return Throttled(DEFAULT_RETRY_AFTER)
    if failure.status == 413:
        return Refused("The file is too large for Telegram, which takes up to 50 MB.")
    kind = Unavailable if failure.status == 503 else Uncertain
    return kind(f"Telegram answered HTTP {failure.status}. {REACH_ADVICE}")
