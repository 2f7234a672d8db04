"""The `Adapter` for Slack."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from aiohttp import web

from handrail.adapters.adapter import Accept, Rate
from handrail.adapters.errors import (
    ChatGone,
    FileRefused,
    Misconfigured,
    NoFilesHere,
    PlatformError,
    Refused,
    Unavailable,
)
from handrail.adapters.messages import (
    Card,
    Form,
    Incoming,
    Message,
    Panel,
    Place,
    Press,
    Profile,
    Reference,
    Submission,
    Upload,
)
from handrail.adapters.shared.findings import Finding
from handrail.adapters.shared.intake import Intake
from handrail.adapters.shared.plain_text import plain
from handrail.adapters.shared.redaction import Redactor
from handrail.adapters.shared.retry import Health
from handrail.adapters.slack import app_events, content, doctor, files, home, inbound, modals, rendering
from handrail.adapters.slack.api import WebApi
from handrail.adapters.slack.errors import TOKEN_ADVICE, MissingScope
from handrail.adapters.slack.inbound import Identity, Payload
from handrail.adapters.slack.moves import move_in
from handrail.adapters.slack.profiles import Profiles
from handrail.adapters.slack.references import ReferenceLookup
from handrail.adapters.slack.senders import Senders
from handrail.adapters.slack.socket_mode import SocketMode
from handrail.text import scrub

if TYPE_CHECKING:
    from handrail.adapters.slack.http_events import HttpEvents

logger = logging.getLogger(__name__)

EVENTS_PATH = "/slack/events"
METADATA_TYPE = "handrail_message"
CLOCK_SKEW = 300.0
"""How far this machine's clock may be ahead of Slack's without `find` missing a message."""
LOOKUP_TIMEOUT = 1.5
"""Half of the three seconds that Slack allows for an acknowledgement."""

AnyIncoming = TypeVar("AnyIncoming", bound=Incoming)


class SlackAdapter:
    """Uses Socket Mode if `app_token` is given, and otherwise HTTP events signed with `signing_secret`."""

    platform = "slack"

    def __init__(
        self,
        *,
        bot_token: str,
        app_token: str | None = None,
        signing_secret: str | None = None,
        api_url: str = "https://slack.com/api/",
        now: Callable[[], float] = time.time,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        bot_token, self._app_token = _token("bot_token", bot_token), app_token and _token("app_token", app_token)
        self._signing_secret = None if app_token else (signing_secret or "").strip()
        if not self._app_token and not self._signing_secret:
            raise Misconfigured("Set slack.app_token for Socket Mode, or slack.signing_secret for HTTP events.")
        self._redactor = Redactor([bot_token, self._app_token], loggers=["slack_sdk.web.async_base_client"])
        self._api = WebApi(bot_token, api_url)
        self._profiles = Profiles(self._api, now)
        self._senders = Senders(self._profiles, now)
        self._token_health = Health("Signing in to Slack", now, sleep)
        self._socket_health = Health("Receiving from Slack", now, sleep)
        self._me: Identity | None = None
        self._on_visit: Callable[[Incoming], None] = lambda _: None
        self._http_events: HttpEvents | None = None

    def routes(self) -> list[web.RouteDef]:
        return [web.post(EVENTS_PATH, self._handle_request)] if self._signing_secret else []

    def check(self, chats: Iterable[str]) -> AsyncIterator[Finding]:
        return doctor.check(self._api, self._app_token, chats)

    async def listen(self, accept: Accept) -> None:
        self._me = await self._token_health.retry(self._api.identify)
        async with Intake(accept) as intake:
            receive = partial(self._receive, intake, self._me)
            if self._app_token:
                socket = SocketMode(self._api, self._app_token, intake, receive)
                await intake.run_concurrently(
                    socket.run(self._socket_health), self._token_health.watch(self._api.identify)
                )
            elif self._signing_secret:
                from handrail.adapters.slack.http_events import HttpEvents  # Socket Mode has no need of Bolt

                self._http_events = HttpEvents(self._api.client, self._signing_secret, receive)
                try:
                    await self._token_health.watch(self._api.identify)
                finally:
                    self._http_events = None

    async def close(self) -> None:
        await self._api.close()
        self._redactor.detach()

    def problem(self) -> str | None:
        return self._token_health.problem() or self._socket_health.problem()

    def rates(self, place: Place, *, editing: bool) -> Sequence[Rate]:
        # Slack counts each method apart. It gives the workspace's posts only as several hundred a minute.
        if editing:
            return [Rate.at_most("slack:edits", 50, 60, burst=10)]
        return [Rate.at_most(place.chat, 60, 60, burst=5), Rate.at_most("slack:posts", 300, 60, burst=50)]

    def split(self, card: Card) -> list[Card]:
        first, *rest = rendering.split(card)
        # The first part leads the channel to the thread. The last might show it buttons without what they decide.
        return [replace(first, broadcast=card.broadcast), *(replace(part, broadcast=False) for part in rest)]

    async def send(self, place: Place, part: Card, *, key: str, reply_to: str = "") -> str:
        with _waiting_for_scopes():
            channel, thread = await self._destination(place, reply_to)
            if part.files:
                await self._upload(channel, thread, part)
                return ""
            post = partial(
                self._api.call,
                self._api.client.chat_postMessage,
                channel=channel,
                thread_ts=thread or None,
                reply_broadcast=(part.broadcast and bool(thread) and not inbound.is_direct(channel)) or None,
                text=rendering.notification(part),
                blocks=_blocks(part) or None,
                metadata=None if part.plain else {"event_type": METADATA_TYPE, "event_payload": {"key": key}},
                parse="none",
                mrkdwn=False,
                unfurl_links=False,
                unfurl_media=False,
            )
            return str((await self._api.as_member(channel, post))["ts"])

    async def edit(self, place: Place, ref: str, part: Card) -> None:
        with _waiting_for_scopes():
            await self._api.call(
                self._api.client.chat_update,
                channel=await self._api.channel(place.native_id),
                ts=ref,
                text=rendering.notification(part),
                blocks=_blocks(part),
                parse="none",
            )

    async def find(self, place: Place, part: Card, *, key: str, reply_to: str = "", since: float) -> str | None:
        if part.files or part.plain:
            raise Refused("An upload or a plain message has no metadata, so it cannot be looked up.")
        me = self._me = self._me or await self._api.identify()
        channel, thread = await self._destination(place, reply_to)

        def is_the_one(message: Payload) -> bool:
            its_key = message.get("metadata", {}).get("event_payload", {}).get("key")
            return bool(its_key == key and message.get("bot_id") == me.bot_id)

        return await self._api.search(is_the_one, channel=channel, thread=thread, oldest=max(since - CLOCK_SKEW, 0))

    async def download(self, upload: Upload) -> bytes:
        return await files.download(self._api, upload.handle)

    async def chats_of(self, person: str) -> list[str]:
        return [f"slack:{channel}" for channel in await self._api.channels_of(Place(person).native_id)]

    async def profile(self, person: str) -> Profile | None:
        return await self._profiles.of(Place(person).native_id)

    async def chat_name(self, chat: str) -> str:
        if (channel := Place(chat).native_id).startswith(("D", "U", "W")):
            return ""
        found = await self._api.conversation(channel)
        return scrub(f"#{found['name']}") if found.get("name") and not found.get("is_mpim") else ""

    async def references_of(self, message: Message) -> list[Reference]:
        me = self._me = self._me or await self._api.identify()
        return await ReferenceLookup(self._api, self._profiles, me, message).all()

    async def open_form(self, opener: Incoming, form: Form) -> None:
        view = modals.view(opener, form)
        await self._api.prepare(self._api.client.views_open, trigger_id=opener.trigger, view=view)

    def report_visits(self, on_visit: Callable[[Incoming], None]) -> None:
        self._on_visit = on_visit

    def home_rates(self) -> Sequence[Rate]:
        return [Rate.at_most("slack:homes", 100, 60, burst=20)]

    async def show_home(self, person: str, panels: Sequence[Panel]) -> None:
        await self._api.prepare(self._api.client.views_publish, user_id=Place(person).native_id, view=home.view(panels))

    async def _upload(self, channel: str, thread: str, part: Card) -> None:
        blocks = [] if part.plain else rendering.blocks(part)
        upload = partial(self._api.upload, part.files[0], channel=channel, thread=thread, blocks=blocks)
        try:
            await self._api.as_member(channel, upload)
        except MissingScope as error:
            raise FileRefused.answered("Slack", error.code) from None
        except ChatGone as error:
            if inbound.is_direct(channel):
                raise
            # Slack says this of a channel in which the bot can still post.
            raise NoFilesHere.answered("Slack", error.code) from None

    async def _destination(self, place: Place, reply_to: str) -> tuple[str, str]:
        channel = await self._api.channel(place.native_id)
        return channel, place.thread or ("" if inbound.is_direct(channel) else reply_to)

    async def _handle_request(self, request: web.Request) -> web.Response:
        if self._http_events is None:
            return web.Response(status=503, text="Not listening.")
        return await self._http_events.handle(request)

    async def _receive(self, intake: Intake, me: Identity, payload: Payload) -> Payload | None:
        if move := move_in(payload):
            return {} if await intake.store_move(move) else None
        try:
            incoming, visit = inbound.parse(payload, me), inbound.visit(payload, me)
            if not (incoming or visit):
                app_events.log(payload)
        except content.UNREADABLE as error:
            logger.warning("Skipped a payload from Slack that could not be read: %r", error)
            return {}
        if visit:  # Opening the DM now also spares a click in the home that call, while its trigger runs out.
            self._on_visit(await self._placed(await self._moved_to_own_dm(visit), payload, me))
        if incoming is None:
            return {}
        if (
            isinstance(incoming, Message)
            and incoming.kind == "automated"
            and not await self._senders.is_answered(incoming)
        ):
            return {}
        if incoming.private and not incoming.ref and not isinstance(incoming, Submission):
            incoming = await self._moved_to_own_dm(incoming)
        if inbound.is_in_home(payload):
            incoming = await self._placed(incoming, payload, me)
        complete = None if inbound.is_in_home(payload) else partial(self._completed, incoming, payload, me)
        if not (acknowledgement := await intake.store(incoming, complete)):
            return None
        if inbound.is_in_home(payload):
            self._on_visit(incoming)
        return modals.errors_response(payload["view"], acknowledgement.errors) if acknowledgement.errors else {}

    async def _completed(self, incoming: Message | Press, payload: Payload, me: Identity) -> Message | Press:
        """Ask Slack for what the payload lacks, which for most is nothing."""
        if isinstance(incoming, Message) and incoming.files and (stubs := content.stubs(payload["event"])):
            incoming = await self._with_stubs_described(incoming, stubs)
        return await self._placed(incoming, payload, me)

    async def _placed(self, incoming: AnyIncoming, payload: Payload, me: Identity) -> AnyIncoming:
        """Talk that is neither to the bot nor in a thread is not worth a call."""
        is_talk = isinstance(incoming, Message) and not (incoming.addressed or incoming.reply_to)
        if incoming.outsider and not is_talk and inbound.membership(payload, me) == "unknown":
            return replace(incoming, outsider=await self._senders.is_outsider(incoming, me))
        return incoming

    async def _with_stubs_described(self, message: Message, stubs: set[str]) -> Message:
        """Look up the files' names, but give up soon so as not to lose the message. `download` reports any fault."""

        async def described(upload: Upload) -> Upload:
            if upload.handle in stubs:
                with suppress(PlatformError, TimeoutError, LookupError):
                    async with asyncio.timeout(LOOKUP_TIMEOUT):
                        return content.upload(await files.describe(self._api, upload.handle))
            return upload

        return replace(message, files=tuple(await asyncio.gather(*map(described, message.files))))

    async def _moved_to_own_dm(self, incoming: AnyIncoming) -> AnyIncoming:
        """A home is in no chat. A slash command also works in a DM between two people, where the bot cannot answer."""
        with suppress(PlatformError, TimeoutError):
            async with asyncio.timeout(LOOKUP_TIMEOUT):
                channel = await self._api.channel(Place(incoming.sender).native_id)
            return replace(incoming, place=Place(f"slack:{channel}"))
        return incoming


@contextmanager
def _waiting_for_scopes() -> Iterator[None]:
    """Without such a scope nothing can be posted, so messages wait for it as they would for a new token."""
    try:
        yield
    except MissingScope as error:
        raise Unavailable(str(error)) from None


def _blocks(part: Card) -> list[rendering.Block]:
    """A message with no blocks shows its `text`, but buttons are blocks, and so need one for the text too."""
    if not part.plain:
        return rendering.blocks(part)
    if not part.buttons:
        return []
    text = {"type": "section", "text": rendering.plain_text(plain(part), home.SECTION_LIMIT)}
    return [text, *rendering.blocks(Card(buttons=part.buttons))]


def _token(setting: str, value: str) -> str:
    token = value.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise Misconfigured(f"slack.{setting} is not a Slack token. {TOKEN_ADVICE[setting]}")
    return token
