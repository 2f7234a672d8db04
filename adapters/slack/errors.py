"""What each of Slack's failures means for the caller.

Most codes are from the Errors table on each method's page, docs.slack.dev/reference/methods/METHOD, as kept in
slack-ruby/slack-api-ref. The rest are known from public programs and bug reports.
"""

from collections.abc import Mapping

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from handrail.adapters.errors import (
    ChatGone,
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
from handrail.adapters.shared.retry import SettingRefused, network_failure

DEFAULT_RETRY_AFTER = 30.0
REACH_ADVICE = "Check the network, slack.api_url and Slack's status page."
FILE_GONE = "The file has been deleted, or Slack does not let the bot see it. Attach it again."
TOKEN_ADVICE = {
    "bot_token": "Install the app in the workspace and copy its Bot User OAuth Token (xoxb-…).",
    "app_token": "Generate an app-level token (xapp-…) with the connections:write scope, under Basic Information.",
}

_BAD_TOKEN = {
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
}
_FILE_GONE = {"file_not_found", "file_deleted", "not_visible"}
_THROTTLED = {"ratelimited", "rate_limited"}


class MissingScope(Refused):
    """The app was installed without a scope that the call needs."""


class NotInChannel(ChatGone):
    """The bot may be able to join. With chat:write.public it can post in a public channel, but not upload or read."""


CODES: dict[type[PlatformError], str] = {
    # Wait. Any method may answer these.
    Uncertain: "internal_error fatal_error request_timeout",
    Unavailable: """service_unavailable team_added_to_org org_login_required accesslimited two_factor_setup_required
        message_limit_exceeded external_channel_migrating update_failed streaming_state_conflict""",
    # Repair: chat.postMessage and chat.update.
    NotInChannel: "not_in_channel",
    FormatRefused: """invalid_blocks invalid_blocks_format block_mismatch msg_too_long msg_blocks_too_long no_text
        invalid_metadata_format invalid_metadata_schema metadata_too_large metadata_must_be_sent_from_app
        slack_connect_file_link_sharing_blocked""",
    MessageGone: "message_not_found",
    NotEditable: "cant_update_message edit_window_closed",
    # Post elsewhere: chat.postMessage, conversations.open and files.completeUploadExternal.
    ThreadClosed: """restricted_action_thread_locked restricted_action_non_threadable_channel cannot_reply_to_message
        restricted_action_thread_only_channel thread_not_found invalid_thread_ts thread_locked""",
    ChatReadOnly: """restricted_action restricted_action_read_only_channel ekm_access_denied messages_tab_disabled
        posting_to_general_channel_denied""",
    ChatGone: """channel_not_found is_archived is_inactive team_not_found team_access_not_granted
        user_not_found user_disabled user_not_visible cannot_dm_bot invalid_user_combination""",
    NoFilesHere: "invalid_channel posting_to_channel_denied slack_connect_file_upload_sharing_blocked",
    # Tell the reader and an operator: files.getUploadURLExternal.
    FileRefused: "file_uploads_disabled file_uploads_except_images_disabled storage_limit_reached missing_argument",
    FileTooLarge: "file_upload_size_restricted",
}
"""Any other code is `Refused`. That includes those of views.open, views.publish and conversations.join."""
_BY_CODE = {code: kind for kind, codes in CODES.items() for code in codes.split()}


def translate(error: Exception, token_setting: str) -> PlatformError:
    """The SDK's own messages quote URLs and responses, so only the error's code or type is passed on."""
    if isinstance(error, SlackApiError):
        response = error.response
        if not isinstance(response, AsyncSlackResponse):
            return from_status(response.status, response.headers)
        code = response.data.get("error") if isinstance(response.data, dict) else None
        if not code or response.status_code >= 429 or code in _THROTTLED:
            return from_status(429 if code in _THROTTLED else response.status_code, response.headers)
        return _from_code(code, token_setting, response.get("needed"))
    if failure := network_failure("Slack", error):
        return failure
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return Unavailable(f"Slack cannot be reached ({type(error).__name__}). {REACH_ADVICE}")
    if isinstance(error, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
        return SettingRefused("slack.api_url is not an HTTP URL. Remove it to use Slack's own.")
    return Uncertain(f"Slack did not answer ({type(error).__name__}). {REACH_ADVICE}")


def _from_code(code: str, token_setting: str, needed: str | None) -> PlatformError:
    if code in _BAD_TOKEN or (code == "missing_scope" and token_setting == "app_token"):
        return SettingRefused(f"Slack refuses slack.{token_setting} ({code}). {TOKEN_ADVICE[token_setting]}")
    if code == "missing_scope":
        cause = f"missing_scope ({needed})" if needed else "missing_scope"
        advice = "Add the scopes that `handrail doctor` names, and reinstall the app."
        return MissingScope.answered("Slack", cause, advice)
    return _BY_CODE.get(code, Refused).answered("Slack", code, FILE_GONE if code in _FILE_GONE else "")


def from_status(status: int, headers: Mapping[str, str]) -> PlatformError:
    if status == 429:
        seconds = headers.get("Retry-After", "")
        return Throttled(float(seconds) if seconds.isdecimal() else DEFAULT_RETRY_AFTER)
    # A 4xx without an error code comes from something in front of Slack, such as a proxy.
    kind = Unavailable if status == 503 or 400 <= status < 500 else Uncertain
    return kind(f"Slack answered HTTP {status} with no result. {REACH_ADVICE}")
