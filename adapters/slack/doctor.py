"""Checks the tokens, scopes and chats for `handrail doctor`. It posts nothing and opens no socket."""

from collections.abc import AsyncIterator, Iterable, Iterator

from handrail.adapters.errors import PlatformError
from handrail.adapters.messages import Place
from handrail.adapters.shared.findings import Finding
from handrail.adapters.slack.api import WebApi
from handrail.adapters.slack.manifest import OPTIONAL_SCOPES, SCOPES

_ADD_SCOPES = "Add that under OAuth & Permissions, and reinstall the app."
_HOME_ADVICE = (
    "The app may also lack its Home tab, which shows people what waits for them, their runs and the tasks. "
    "Turn it on under App Home, and add the bot event app_home_opened under Event Subscriptions."
)


async def check(api: WebApi, app_token: str | None, chats: Iterable[str]) -> AsyncIterator[Finding]:
    try:
        await api.identify()
        answer = await api.prepare(api.client.auth_test)
    except PlatformError as error:
        yield Finding.of_failure("slack.bot_token", error)
        return
    yield Finding(
        "ok", f"slack.bot_token is that of {answer.get('user', 'a bot')} in {answer.get('team', 'a workspace')}."
    )
    granted = next((value for name, value in answer.headers.items() if name.lower() == "x-oauth-scopes"), None)
    for finding in _scopes(granted):
        yield finding
    if app_token:
        yield await check_app_token(api, app_token)
    else:
        yield Finding("warning", "Could not check slack.signing_secret. See whether Event Subscriptions says Verified.")
    for chat in chats:
        try:
            channel = await api.channel(Place(chat).native_id)
            if channel == Place(chat).native_id:
                await api.prepare(api.client.conversations_history, channel=channel, limit=1)
            yield Finding("ok", f"The bot can use {chat}.")
        except PlatformError as error:
            yield Finding.of_failure(chat, error, "Check the id and, in a channel, send: /invite @handrail")


async def check_app_token(api: WebApi, app_token: str) -> Finding:
    try:
        await api.socket_url(app_token)
    except PlatformError as error:
        return Finding.of_failure("slack.app_token", error)
    if mismatch := await api.token_mismatch(app_token):
        return Finding("error", mismatch)
    return Finding("ok", "slack.app_token can open a socket.")


def _scopes(granted: str | None) -> Iterator[Finding]:
    if granted is None:
        yield Finding("warning", f"Slack did not say which scopes the app has. It needs: {', '.join(SCOPES)}.")
        return
    missing = [scope for scope in SCOPES if scope not in map(str.strip, granted.split(","))]
    if needed := [scope for scope in missing if not any(scope in group for group in OPTIONAL_SCOPES)]:
        yield Finding("error", f"The app lacks {', '.join(needed)}. {_ADD_SCOPES}")
    else:
        yield Finding("ok", "The app has every scope that it needs.")
    for group, gain in OPTIONAL_SCOPES.items():
        if lacking := ", ".join(scope for scope in group if scope in missing):
            yield Finding("warning", f"The app lacks {lacking}, and works without. With that, {gain}. {_ADD_SCOPES}")
    if "users:read" in missing:  # The manifest gained the two together.
        yield Finding("warning", _HOME_ADVICE)
