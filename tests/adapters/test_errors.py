"""Each platform's answers, written as its server gives them, against what the bot is to do about them."""

import pytest
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_slack_response import AsyncSlackResponse
from telegram.error import BadRequest, Forbidden

from handrail.adapters import errors
from handrail.adapters.slack import errors as slack
from handrail.adapters.telegram import errors as telegram

SLACK = {
    errors.Uncertain: "internal_error fatal_error",
    errors.Throttled: "ratelimited rate_limited",
    errors.Unavailable: "service_unavailable external_channel_migrating update_failed message_limit_exceeded",
    slack.NotInChannel: "not_in_channel",
    errors.FormatRefused: "invalid_blocks msg_too_long msg_blocks_too_long metadata_too_large block_mismatch",
    errors.MessageGone: "message_not_found",
    errors.NotEditable: "edit_window_closed cant_update_message",
    errors.ThreadClosed: "restricted_action_thread_locked restricted_action_non_threadable_channel "
    "cannot_reply_to_message restricted_action_thread_only_channel",
    errors.ChatReadOnly: "restricted_action restricted_action_read_only_channel ekm_access_denied",
    errors.ChatGone: "channel_not_found is_archived user_disabled invalid_user_combination",
    errors.NoFilesHere: "posting_to_channel_denied invalid_channel",
    errors.FileRefused: "file_uploads_disabled storage_limit_reached",
    errors.FileTooLarge: "file_upload_size_restricted",
    errors.Refused: "no_permission invalid_arguments a_code_of_next_year",
}
TELEGRAM = {
    "Bad Request: FROZEN_METHOD_INVALID": errors.Unavailable,
    "Bad Request: can't parse entities: Unsupported start tag": errors.FormatRefused,
    "Bad Request: ENTITIES_TOO_LONG": errors.FormatRefused,
    "Bad Request: reply markup is too long": errors.FormatRefused,
    "Bad Request: message caption is too long": errors.FormatRefused,
    "Bad Request: BUTTON_DATA_INVALID": errors.FormatRefused,
    "Bad Request: message to edit not found": errors.MessageGone,
    "Bad Request: message can't be edited": errors.NotEditable,
    "Bad Request: TOPIC_CLOSED": errors.ThreadClosed,
    "Bad Request: message thread not found": errors.ThreadClosed,
    "Bad Request: message to be replied not found": errors.ThreadClosed,
    "Bad Request: not enough rights to send documents to the chat": errors.NoFilesHere,
    "Forbidden: CHAT_SEND_DOCS_FORBIDDEN": errors.NoFilesHere,
    "Bad Request: not enough rights to send text messages to the chat": errors.ChatReadOnly,
    "Bad Request: have no write access to the chat": errors.ChatReadOnly,
    "Bad Request: CHAT_SEND_PLAIN_FORBIDDEN": errors.ChatReadOnly,
    "Bad Request: chat not found": errors.ChatGone,
    "Forbidden: bot was blocked by the user": errors.ChatGone,
    "Forbidden: bot can't initiate conversation with a user": errors.ChatGone,
    "Bad Request: file must be non-empty": errors.FileRefused,
    "Bad Request: A_CODE_OF_NEXT_YEAR": errors.Refused,
}


@pytest.mark.parametrize(("code", "kind"), [(code, kind) for kind, codes in SLACK.items() for code in codes.split()])
def test_slacks_codes(code, kind):
    answer = {"data": {"ok": False, "error": code}, "headers": {}, "status_code": 200}
    response = AsyncSlackResponse(client=None, http_verb="POST", api_url="", req_args={}, **answer)
    error = slack.translate(SlackApiError("", response), "bot_token")
    assert (type(error), error.code) == (kind, "" if kind is errors.Throttled else code)


@pytest.mark.parametrize(("description", "kind"), TELEGRAM.items())
def test_telegrams_descriptions(description, kind):
    raised = (Forbidden if description.startswith("Forbidden") else BadRequest)(description)
    error = telegram.translate(raised, str(raised))
    assert type(error) is kind and error.code.lower() in description.lower()
    assert "_" not in error.code or error.code in description


def test_no_row_of_a_table_hides_another():
    codes = [code for listed in slack.CODES.values() for code in listed.split()]
    assert len(codes) == len(set(codes))
    for kind, listed in telegram.DESCRIPTIONS.items():
        for words in map(str.strip, listed.split(",")):
            assert type(telegram.translate(BadRequest(words), words)) is kind, words
