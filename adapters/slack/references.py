"""Looks up what a message points at: the thread that it is in, and the messages that it links to."""

import asyncio
import re
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from handrail.adapters.errors import PlatformError, Throttled, Unavailable
from handrail.adapters.messages import Message, Place, Reference, Upload
from handrail.adapters.slack import content
from handrail.adapters.slack.api import PAGE_SIZE, WebApi
from handrail.adapters.slack.inbound import Identity, Payload, is_by_slack, is_direct
from handrail.adapters.slack.profiles import Profiles
from handrail.text import scrub

MOST_REPLIES = 10
MOST_CHARACTERS_OF_REPLIES = 12_000
MOST_PAGES = 5
MOST_LINKS = 5

_PERMALINK = re.compile(
    r"https://(?:[\w-]+\.)*slack(?:-gov)?\.com/archives/([CDG][A-Z0-9]+)/p([0-9]+)([0-9]{6})"
    r"(?:\?(?:[\w=.&]*&)?thread_ts=([0-9]+\.[0-9]+))?"
)


class _Permalink(NamedTuple):
    channel: str
    ts: str
    thread: str


class ReferenceLookup:
    """It serves one message."""

    def __init__(self, api: WebApi, profiles: Profiles, me: Identity, message: Message) -> None:
        self._api = api
        self._profiles = profiles
        self._me = me
        self._message = message

    async def all(self) -> list[Reference]:
        links = self._links()
        thread, readable = await asyncio.gather(self._thread(), self._readable(links))
        if (bare := list(map(content.without_unfurls, thread))) != thread and await self._may_have_outsiders():
            thread = bare
        linked = await asyncio.gather(*(self._linked(link) for link in links if link.channel in readable))
        by_place = {(self._message.place.native_id, each["ts"]): each for each in thread}
        by_place |= {(link.channel, link.ts): each for link, each in linked if each}
        found = sorted(by_place.values(), key=lambda each: float(each["ts"]))
        users = list({each["user"] for each in found if each.get("user") and not _given_name(each)})
        names = dict(zip(users, await asyncio.gather(*map(self._name, users)), strict=True))
        references = [
            Reference(text, scrub(_given_name(each) or names.get(each.get("user"), "")), files)
            for each in found
            for text, files in [_read(each)]
            if text or files
        ]
        # The task must not answer as if it had read them. Whether such a message exists is not given away.
        unread = [link for link in links if (link.channel, link.ts) not in by_place]
        return references + [Reference(f"[message not available] {_address(link)}") for link in unread]

    def _links(self) -> list[_Permalink]:
        """Those in the sender's own words, except the ones that Slack has unfurled already."""

        def links_in(text: str) -> dict[tuple[str, str], str]:
            return {(channel, f"{s}.{us}"): thread for channel, s, us, thread in _PERMALINK.findall(text)}

        message = self._message
        held = links_in("\n".join(each.text.rpartition("\n")[2] for each in message.references))
        own = links_in(message.own_words)
        return [_Permalink(*where, thread) for where, thread in own.items() if where not in held][:MOST_LINKS]

    async def _thread(self) -> list[Payload]:
        """Its first message and the latest replies before this one."""
        message = self._message
        if not message.reply_to or message.reply_to == message.ref:
            return []
        query = {"channel": message.place.native_id, "ts": message.reply_to, "latest": message.ref, "limit": PAGE_SIZE}
        earlier: dict[str, Payload] = {}
        for _ in range(MOST_PAGES):
            page = await self._api.prepare(self._api.client.conversations_replies, **query)
            earlier |= {each["ts"]: each for each in page["messages"] if self._is_earlier_talk(each)}
            query["cursor"] = (page["response_metadata"] or {}).get("next_cursor")
            if not query["cursor"]:
                break
        first = earlier.pop(message.reply_to, None)
        if first and f"<@{self._me.user_id}" in (first.get("text") or "") and self._is_the_senders(first):
            # The thread is their conversation with the bot, which has had each of their messages already.
            first, earlier = None, {ts: each for ts, each in earlier.items() if not self._is_the_senders(each)}
        latest = sorted(earlier.values(), key=lambda each: -float(each["ts"]))[:MOST_REPLIES]
        sizes = accumulate(len(_read(each)[0]) for each in latest)
        replies = [each for each, size in zip(latest, sizes, strict=True) if size <= MOST_CHARACTERS_OF_REPLIES]
        return [first, *replies] if first else replies

    def _is_the_senders(self, message: Payload) -> bool:
        return message.get("user") == Place(self._message.sender).native_id

    def _is_earlier_talk(self, message: Payload) -> bool:
        is_mine = message.get("user") == self._me.user_id or message.get("bot_id") == self._me.bot_id
        return float(message["ts"]) < float(self._message.ref) and not (is_mine or is_by_slack(message))

    async def _readable(self, links: list[_Permalink]) -> set[str]:
        """The bot is in channels that the sender is not, and a link can be made up.

        In a shared chat others see the run's input and its answer, so nothing comes there from a private one.
        Another organisation cannot read even our public channels, so nothing comes to a chat that it shares.
        """
        message, sender = self._message, Place(self._message.sender).native_id
        readable = {message.place.native_id}
        elsewhere = set() if message.outsider else {link.channel for link in links} - readable
        with suppress(PlatformError):
            if message.private and any(map(is_direct, elsewhere)):
                readable.add(await self._api.channel(sender))
            if not all(map(is_direct, elsewhere)) and not await self._may_have_outsiders():
                readable.update(await self._api.channels_of(sender, only_public=not message.private))
        return readable

    async def _may_have_outsiders(self) -> bool:
        """Slack is asked, since a slash command does not say. One that has been invited will see the history too."""
        if self._message.private:
            return False
        try:
            channel = await self._api.conversation(self._message.place.native_id)
        except PlatformError:
            return True
        return bool(channel.get("is_ext_shared") or channel.get("is_pending_ext_shared") or not channel)

    async def _linked(self, link: _Permalink) -> tuple[_Permalink, Payload | None]:
        """`conversations.history` does not find a reply, whereas this finds any message."""
        only = {"oldest": link.ts, "latest": link.ts, "inclusive": True, "limit": 2}
        try:
            page = await self._api.prepare(
                self._api.client.conversations_replies, channel=link.channel, ts=link.thread or link.ts, **only
            )
        except (Unavailable, Throttled):
            raise
        except PlatformError:
            return link, None
        return link, next((each for each in page["messages"] if each["ts"] == link.ts), None)

    async def _name(self, user: str) -> str:
        with suppress(PlatformError):
            if profile := await self._profiles.of(user):
                return profile.name
        return f"@{user}"


def _read(message: Payload) -> tuple[str, tuple[Upload, ...]]:
    try:
        return content.read_whole(message)
    except content.UNREADABLE:
        return "[message]", ()


def _given_name(message: Payload) -> str:
    """An app's name, or that of someone from another workspace, comes with the message."""
    profile = message.get("user_profile") or {}
    app = (message.get("bot_profile") or {}).get("name")
    return str(message.get("username") or profile.get("display_name") or profile.get("real_name") or app or "")


def _address(link: _Permalink) -> str:
    return f"{link.channel}/p{link.ts.replace('.', '')}"
