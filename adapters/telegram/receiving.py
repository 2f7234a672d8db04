"""Long polling and the webhook. The SDK's own versions of both confirm an update before it is handled."""

import hmac
import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web
from telegram import Update, User

from handrail.adapters.errors import Misconfigured, PlatformError, Refused, Unavailable
from handrail.adapters.messages import Message, Move, Press
from handrail.adapters.shared.intake import Intake
from handrail.adapters.shared.retry import Health, SettingRefused
from handrail.adapters.telegram import inbound
from handrail.adapters.telegram.api import BotApi
from handrail.adapters.telegram.moves import move_in
from handrail.adapters.telegram.titles import Titles

logger = logging.getLogger(__name__)

LONG_POLL_SECONDS = 25
SECRET_HEADER = "X-Telegram-Bot-Api-Secret-Token"


@dataclass
class Arrival:
    """An update that has been read."""

    incoming: Message | Press | Move | None = None
    query_id: str = ""
    """That of a press, whose button spins until it is answered."""


class Receiver:
    """Takes one update at a time, however it came."""

    def __init__(self, api: BotApi, intake: Intake, me: User, titles: Titles) -> None:
        self._titles = titles
        self._api = api
        self._intake = intake
        self._me = me

    def read(self, batch: Iterable[Any]) -> list[Arrival]:
        """Read the updates that came together. A message is marked if the next part of its send is among them."""
        arrivals = [self._read(raw) for raw in batch]
        latest: dict[tuple[str, str], Arrival] = {}
        for arrival in arrivals:
            if not (isinstance(message := arrival.incoming, Message) and message.part):
                continue
            key = (message.place.chat, message.sender)
            before, latest[key] = latest.get(key), arrival
            if before and isinstance(first := before.incoming, Message) and first.part:
                before.incoming = replace(first, part=replace(first.part, is_followed=message.part.follows(first.part)))
        return arrivals

    def _read(self, raw: Any) -> Arrival:
        try:
            return self._parse(raw)
        except Exception as error:
            logger.warning("Skipped what could not be read of an update from Telegram: %r", error)
        with suppress(Exception):
            if simplified := inbound.simplified(raw):
                return self._parse(simplified)
        return Arrival()

    def _parse(self, raw: Any) -> Arrival:
        update = Update.de_json(raw, self._api.bot)
        self._titles.note(update.effective_chat)
        if move := move_in(update):
            return Arrival(move)
        return Arrival(inbound.parse(update, self._me), update.callback_query.id if update.callback_query else "")

    async def receive(self, arrival: Arrival) -> bool:
        """Return True if the update may be confirmed."""
        if isinstance(arrival.incoming, Move):
            return await self._intake.store_move(arrival.incoming)
        if arrival.incoming is not None and not await self._intake.store(arrival.incoming):
            return False
        if arrival.query_id:
            self._intake.in_background(self._stop_spinner(arrival.query_id))
        return True

    async def _stop_spinner(self, query_id: str) -> None:
        # The press counts even if it is too old to answer.
        with suppress(PlatformError):
            await self._api.call(self._api.bot.answer_callback_query, callback_query_id=query_id)


class Polling:
    def __init__(self, api: BotApi) -> None:
        self._api = api
        self._offset: int | None = None
        self._wait = 0

    async def register(self) -> None:
        await self._api.call(self._api.bot.delete_webhook)

    async def run(self, receiver: Receiver, health: Health) -> None:
        while True:
            await health.retry(lambda: self._poll(receiver))

    async def _poll(self, receiver: Receiver) -> None:
        # After a failure the next poll does not wait, so that a recovery shows at once even in a quiet chat.
        wait, self._wait = self._wait, 0
        updates = await self._api.call(self._api.bot.get_raw_updates, offset=self._offset, wait=wait)
        # The offset is used only once. If it were kept, it could skip updates when their ids restart after a week.
        self._offset = None
        for update, arrival in zip(updates, receiver.read(updates), strict=True):
            if not await receiver.receive(arrival):
                raise Unavailable("incoming messages cannot be stored. Check the database; the log has the error.")
            with suppress(LookupError, TypeError):
                self._offset = update["update_id"] + 1
        self._wait = LONG_POLL_SECONDS


class Webhook:
    def __init__(self, api: BotApi, url: str, secret: str) -> None:
        self._api = api
        self._url = url
        self._secret = secret
        self._receiver: Receiver | None = None
        self._last_error: object = None

    @staticmethod
    def check_settings(url: str, secret: str) -> None:
        if not re.fullmatch(r"https?://[^\s/?#\[\]]+[^\s{}]*", url):
            raise Misconfigured("telegram.webhook_url must be a whole URL, such as https://bot.example.com/telegram.")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,256}", secret):
            raise Misconfigured("A webhook needs telegram.webhook_secret: 1 to 256 letters, digits, _ or -.")

    def route(self) -> web.RouteDef:
        return web.post(urlsplit(self._url).path or "/", self._handle)

    async def register(self) -> None:
        try:
            await self._api.call(
                self._api.bot.set_webhook,
                url=self._url,
                secret_token=self._secret,
                allowed_updates=inbound.UPDATE_KINDS,
            )
        except Refused as error:
            raise SettingRefused(
                f"telegram.webhook_url must be a public HTTPS address on port 443, 80, 88 or 8443. {error}"
            ) from None

    async def run(self, receiver: Receiver, health: Health) -> None:
        self._receiver = receiver
        try:
            await health.watch(self._check)
        finally:
            self._receiver = None

    async def _check(self) -> None:
        """Ask Telegram about the webhook, because failed deliveries cannot be seen from this side."""
        info = await self._api.call(self._api.bot.get_webhook_info)
        if not info.url:
            logger.warning("Something removed the Telegram webhook, probably by polling with this token. Restoring it")
            await self.register()
        elif info.url != self._url:
            raise Unavailable("another process has set its own webhook for this bot. Stop it and restart this one.")
        elif not info.pending_update_count:
            # Telegram goes on reporting its last error long after deliveries have resumed.
            self._last_error = info.last_error_date
        elif info.last_error_date not in {None, self._last_error}:
            raise Unavailable(
                f"Telegram cannot deliver to telegram.webhook_url ({info.last_error_message}). "
                "Check that the address leads to http.listen."
            )

    async def _handle(self, request: web.Request) -> web.Response:
        offered = request.headers.get(SECRET_HEADER, "").encode("utf-8", "replace")
        if (receiver := self._receiver) is None:
            return web.Response(status=503, text="Not listening.")
        if not hmac.compare_digest(offered, self._secret.encode()):
            return web.Response(status=403, text="Wrong secret.")
        try:
            update = await request.json()
        except (ValueError, LookupError):
            return web.Response(status=400, text="Not JSON.")
        [arrival] = receiver.read([update])
        return web.Response(status=200 if await receiver.receive(arrival) else 500)
