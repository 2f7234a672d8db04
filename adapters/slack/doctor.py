"""Checks the tokens, scopes and chats for `handrail doctor`. It posts nothing and opens no socket."""

from collections.abc import AsyncIterator, Iterable

from handrail.adapters.errors import PlatformError
from handrail.adapters.messages import Place
from handrail.adapters.shared.findings import Finding
from handrail.adapters.slack.api import WebApi
from handrail.adapters.slack.manifest import MEMBERSHIP_SCOPES, SCOPES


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
    yield _scopes(next((value for name, value in answer.headers.items() if name.lower() == "x-oauth-scopes"), None))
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
        await api.prepare(api.client.apps_connections_open, app_token=app_token, token_setting="app_token")
    except PlatformError as error:
        return Finding.of_failure("slack.app_token", error)
    return Finding("ok", "slack.app_token can open a socket.")


def _scopes(granted: str | None) -> Finding:
    if granted is None:
        return Finding("warning", f"Slack did not say which scopes the app has. It needs: {', '.join(SCOPES)}.")
    if missing := [scope for scope in SCOPES if scope not in map(str.strip, granted.split(","))]:
        lacks, fix = f"The app lacks {', '.join(missing)}", "Add that under OAuth & Permissions, and reinstall it."
        if set(missing) <= set(MEMBERSHIP_SCOPES):
            return Finding("warning", f"{lacks}, so nobody can ask in private about a channel's runs. {fix}")
        return Finding("error", f"{lacks}. {fix}")
    return Finding("ok", "The app has every scope that it needs.")
