"""Checks the token, webhook and chats for `handrail doctor`. It posts nothing, and changes nothing."""

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from telegram import ChatMember, User, WebhookInfo

from handrail.adapters.errors import ChatGone, PlatformError
from handrail.adapters.messages import Place
from handrail.adapters.shared.findings import Finding
from handrail.adapters.telegram.api import BotApi

_PRIVACY = "Turn it off with /setprivacy at @BotFather and add the bot again, or make the bot an admin there."


async def check(api: BotApi, webhook_url: str | None, chats: Iterable[str]) -> AsyncIterator[Finding]:
    if webhook_url and urlsplit(api.bot.base_url).hostname == "api.telegram.org" and not _could_be_public(webhook_url):
        yield Finding("error", "telegram.webhook_url must be a public HTTPS address on port 443, 80, 88 or 8443.")
    try:
        me = await api.call(api.bot.get_me)
        yield Finding("ok", f"telegram.token is that of @{me.username}: https://t.me/{me.username}")
        yield _webhook(await api.call(api.bot.get_webhook_info), webhook_url)
    except PlatformError as error:
        yield Finding.of_failure("telegram.token", error)
        return
    for warning in _about_groups(me):
        yield Finding("warning", warning)
    for chat in chats:
        yield await _chat(api, me, chat)


async def warnings_at_start(api: BotApi, me: User, webhook_url: str | None) -> list[str]:
    """What the service logs before it takes the bot's messages for itself."""
    found = list(_about_groups(me))
    with suppress(PlatformError):
        if (theirs := (await api.call(api.bot.get_webhook_info)).url) and theirs != webhook_url:
            found.append(
                f"This bot had a webhook at {urlsplit(theirs).hostname}, which now gets no more messages. "
                "If a program there needs them, give Handrail a bot of its own."
            )
    return found


def _about_groups(me: User) -> Iterator[str]:
    if me.can_join_groups is False:
        yield "The bot cannot be added to groups. To allow it, send /setjoingroups to @BotFather."
    if not me.can_read_all_group_messages:
        yield f"Privacy mode is on, so in a group the bot may miss an @mention. {_PRIVACY}"


def _could_be_public(url: str) -> bool:
    """Telegram's own servers refuse any other webhook. A Bot API server of one's own takes any."""
    try:
        parts = urlsplit(url)
        if parts.scheme != "https" or parts.port not in (None, 443, 80, 88, 8443) or "." not in (parts.hostname or ""):
            return False
    except ValueError:
        return False
    with suppress(ValueError):
        return ip_address(parts.hostname or "").is_global
    return True


def _webhook(info: WebhookInfo, ours: str | None) -> Finding:
    if info.url and info.url != ours:
        # Only its host, since the rest is often a secret.
        elsewhere = f"This bot has a webhook at {urlsplit(info.url).hostname}, which starting Handrail would replace."
        return Finding("error", f"{elsewhere} Stop that program, or give Handrail a bot of its own.")
    if info.url and info.pending_update_count and info.last_error_message:
        cause = f"Telegram cannot deliver to telegram.webhook_url ({info.last_error_message})."
        return Finding("error", f"{cause} Check that it leads to http.listen, and that the service is running.")
    if ours and not info.url:
        return Finding(
            "warning", "Could not check telegram.webhook_url, which is set when the service starts. Start it."
        )
    return Finding("ok", "No other webhook takes this bot's messages.")


async def _chat(api: BotApi, me: User, chat: str) -> Finding:
    native = Place(chat).native_id
    try:
        if not native.startswith("-"):
            await api.call(api.bot.get_chat, chat_id=native)
            return Finding("ok", f"The bot knows {chat}.")
        member = await api.call(api.bot.get_chat_member, chat_id=native, user_id=me.id)
    except PlatformError as error:
        if isinstance(error, ChatGone) and not native.startswith("-"):
            return Finding("warning", f"The bot cannot write to {chat}. They must open the bot and press Start.")
        return Finding.of_failure(chat, error, "Check the id, and add the bot to that group.")
    if member.status in (ChatMember.LEFT, ChatMember.BANNED) or not getattr(member, "can_send_messages", True):
        return Finding("error", f"The bot cannot post in {chat}. Add it to that group, and let it send messages.")
    return Finding("ok", f"The bot is in {chat}.")
