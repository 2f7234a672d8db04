"""What each of Telegram's failures means for the caller.

The Bot API lists no errors. A description in words is worded by Client.cpp in tdlib/telegram-bot-api, or by tdlib/td.
One with underscores is the server's own code, which `Client::fail_query_with_error` passes on as a 400. Not all have
been seen from the Bot API: some codes are those of the methods behind it, messages.sendMessage and messages.sendMedia.
"""

import json
import re

import httpx
from telegram import error as ptb

from handrail.adapters.errors import (
    ChatGone,
    ChatMoved,
    ChatReadOnly,
    FileRefused,
    FileTooLarge,
    FormatRefused,
    MessageGone,
    NoFilesHere,
    NotEditable,
    PlatformError,
    Refused,
    ThreadClosed,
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


class Unchanged(Refused):
    """The edit would leave the message as it is."""


class HttpFailure(ptb.TelegramError):
    """A response whose status decides what to do. The SDK's own errors do not keep the status."""

    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status
        self.body = body


_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
DESCRIPTIONS: dict[type[PlatformError], str] = {
    # Wait. Flood control and slow mode come as a 429.
    Unavailable: "frozen_method_invalid",
    # Repair: sendMessage, sendDocument and editMessageText. A reply whose parent is gone is taken as it is.
    Unchanged: "message is not modified",
    FormatRefused: """can't parse, entities_too_long, entity_bounds_invalid, entity_mention_user_invalid,
        user not found, is too long, message_too_long, media_caption_too_long, reply_markup_invalid,
        button_data_invalid, button_type_invalid, must be encoded in utf-8, text must be non-empty""",
    MessageGone: "message to edit not found, message_id_invalid",
    NotEditable: "message can't be edited, message_edit_time_expired, message_author_required",
    # Post elsewhere.
    ThreadClosed: """message thread not found, topic_deleted, topic_closed, topic_id_invalid, topic must be specified,
        message to be replied not found""",
    NoFilesHere: "rights to send documents, chat_send_docs_forbidden, chat_send_media_forbidden",
    ChatReadOnly: """have no write access, rights to send, need administrator rights, chat_write_forbidden,
        chat_send_plain_forbidden, chat_admin_required, chat_restricted, chat_guest_send_forbidden,
        user_banned_in_channel, allow_payment_required""",
    ChatGone: "chat not found, chat was deactivated, peer_id_invalid, channel_private, channel_invalid, user_is_bot",
    # Tell the reader and an operator.
    FileRefused: "file must be non-empty",
    FileTooLarge: "file_parts_invalid",
}
"""The first kind with words that the description contains. Any other 403 is `ChatGone`, and any other 400 `Refused`."""
_BY_WORDING = {words.strip(): kind for kind, listed in DESCRIPTIONS.items() for words in listed.split(",")}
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
    if isinstance(error, ptb.Forbidden | ptb.BadRequest):
        for words, (kind, message) in _ABOUT_A_FILE.items():
            if words in description.lower():
                return kind(message)
        usual = ChatGone if isinstance(error, ptb.Forbidden) else Refused
        kind = next((kind for words, kind in _BY_WORDING.items() if words in description.lower()), usual)
        # The SDK leaves only the first letter of a code in upper case.
        return kind.answered("Telegram", description.upper() if re.fullmatch(r"\w+_\w+", description) else description)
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
        return FileTooLarge("The file is too large for Telegram, which takes up to 50 MB.")
    kind = Unavailable if failure.status == 503 else Uncertain
    return kind(f"Telegram answered HTTP {failure.status}. {REACH_ADVICE}")
