"""What each of Slack's failures means for the caller."""

from collections.abc import Mapping

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from handrail.adapters.errors import ChatGone, MessageGone, PlatformError, Refused, Throttled, Unavailable, Uncertain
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
_BY_CODE: dict[str, type[PlatformError]] = {
    **dict.fromkeys(["internal_error", "fatal_error", "request_timeout"], Uncertain),
    **dict.fromkeys(["service_unavailable", "team_added_to_org", "org_login_required"], Unavailable),
    **dict.fromkeys(["accesslimited", "message_limit_exceeded"], Unavailable),
    **dict.fromkeys(["channel_not_found", "not_in_channel", "is_archived", "is_inactive"], ChatGone),
    **dict.fromkeys(["user_not_found", "user_disabled", "user_not_visible", "cannot_dm_bot"], ChatGone),
    **dict.fromkeys(["restricted_action", "restricted_action_read_only_channel", "messages_tab_disabled"], ChatGone),
    **dict.fromkeys(["message_not_found", "cant_update_message", "edit_window_closed"], MessageGone),
}


class MissingScope(Refused):
    """The app was installed without a scope that the call needs."""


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
        return MissingScope(
            f"Slack answered {cause}. Add the scopes that `handrail doctor` names, and reinstall the app."
        )
    if code in _FILE_GONE:
        return Refused(f"Slack answered {code}. {FILE_GONE}")
    return _BY_CODE.get(code, Refused)(f"Slack answered {code}.")


def from_status(status: int, headers: Mapping[str, str]) -> PlatformError:
    if status == 429:
        seconds = headers.get("Retry-After", "")
        return Throttled(float(seconds) if seconds.isdecimal() else DEFAULT_RETRY_AFTER)
    # A 4xx without an error code comes from something in front of Slack, such as a proxy.
    kind = Unavailable if status == 503 or 400 <= status < 500 else Uncertain
    return kind(f"Slack answered HTTP {status} with no result. {REACH_ADVICE}")
